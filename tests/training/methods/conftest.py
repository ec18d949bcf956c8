import json

import pytest

from standcount.cli import main
from standcount.edge.images import write_image
from standcount.simulation.field import render_field
from standcount.training.run import train
from standcount.training.settings import TrainSettings

SIDE_PX = 192


@pytest.fixture(scope="session")
def dataset_path(tmp_path_factory):
    """A synthetic YOLO data set of soybean and weeds."""
    root = tmp_path_factory.mktemp("painted")
    for seed, split in enumerate(["train"] * 6 + ["val"] * 2):
        field = render_field(SIDE_PX, SIDE_PX, seed=seed, weeds_per_m2=6)
        write_image(root / "images" / split / f"{seed}.png", field.bgr)
        rows = zip(field.plants.class_id // 2, field.plants.xywh / SIDE_PX)
        text = "".join(f"{class_id} {' '.join(map(str, box))}\n" for class_id, box in rows)
        (root / "labels" / split).mkdir(parents=True, exist_ok=True)
        (root / "labels" / split / f"{seed}.txt").write_text(text)
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [soybean, weed]")
    return root


@pytest.fixture(scope="session")
def run_path(dataset_path, tmp_path_factory):
    """The run directory of a lean model trained on `dataset_path`."""
    out = tmp_path_factory.mktemp("trained")
    train(dataset_path, out, TrainSettings(steps=90, batch=8, crop_px=64, gsd_cm=0.4, threads=1))
    return out


@pytest.fixture
def run_command(capsys):
    """Run a command, and return its JSON output or else its error message."""

    def run_main(*arguments, should_fail=False):
        capsys.readouterr()
        status = main([*map(str, arguments), "--json"])
        captured = capsys.readouterr()
        assert status == int(should_fail), captured.err
        return json.loads(captured.out) if captured.out else captured.err

    return run_main
