import json
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

from standcount.cli import main
from standcount.counting import CountSettings, count
from standcount.edge.detection import countability
from standcount.edge.errors import StandcountError
from standcount.edge.images import read_image, write_image
from standcount.edge.lens import Lens
from standcount.training.labels import read_dataset
from tests.ingest.makers import read_csv_rows, run_count, write_photo, write_video


@pytest.fixture
def patch(ground):
    return ground[:256, :320]


def read_image_names(out):
    return [row["image"] for row in read_csv_rows(out / "images.csv")]


def test_detections_csv_matches_detector(tmp_path, patch, reference):
    write_image(tmp_path / "a.png", patch)
    result = run_count(tmp_path / "a.png", tmp_path / "out")
    detections, table = reference.detect(patch), read_csv_rows(tmp_path / "out/detections.csv")
    assert result.plants == len(table) == len(detections) > 10
    assert list(table[0])[:7] == ["image", "x", "y", "width", "height", "class", "score"]
    boxes = [[float(row[key]) for key in ("x", "y", "width", "height")] for row in table]
    assert boxes == pytest.approx(detections.xywh, abs=0.051)
    assert result.by_class == detections.by_class(reference.classes)
    assert result.area_m2 is None and not result.flights
    assert json.loads((tmp_path / "out/count.json").read_text()) == result.to_dict()


def test_image_formats_give_same_detections(tmp_path, patch):
    directory = tmp_path / "in"
    write_image(directory / "plain.png", patch)
    write_image(directory / "Größe 苗.PNG", cv2.cvtColor(patch, cv2.COLOR_BGR2BGRA))
    write_image(directory / "deep.TIF", patch.astype(np.uint16) * 257)
    write_photo(directory / "turned.png", np.rot90(patch), orientation=6)
    (directory / "._plain.png").write_bytes(b"\0\5\26\7")
    (directory / "notes.csv").write_text("plot,count")
    (directory / "EVENTLOG.bin").write_bytes(b"a camera's own")
    result = run_count(directory, tmp_path / "out")
    table = read_csv_rows(tmp_path / "out/detections.csv")
    centres = {
        name: [(r["x"], r["y"]) for r in table if r["image"] == name]
        for name in read_image_names(tmp_path / "out")
    }
    assert len(centres) == 4 and not result.problems
    assert all(each == centres["plain.png"] for each in centres.values())


def test_unreadable_files_are_reported_and_others_counted(tmp_path, patch, capsys):
    directory = tmp_path / "in"
    write_image(directory / "good.png", patch)
    (directory / "cut.png").write_bytes((directory / "good.png").read_bytes()[:5000])
    (directory / "empty.jpg").touch()
    (directory / "text.tif").write_text("hello")
    (directory / "clip.mp4").write_text("hello")
    arguments = [
        str(directory),
        str(tmp_path / "gone.jpg"),
        "--out",
        str(tmp_path / "out"),
        "--json",
    ]
    assert main(["count", *arguments]) == 1
    printed = capsys.readouterr()
    assert (
        json.loads(printed.out)["plants"]
        == len(read_csv_rows(tmp_path / "out/detections.csv"))
        > 10
    )
    for name in ("cut.png", "empty.jpg", "text.tif", "clip.mp4", "gone.jpg"):
        assert name in printed.err
    bad = [row for row in read_csv_rows(tmp_path / "out/images.csv") if row["image"] != "good.png"]
    assert [(row["status"], row["plants"]) for row in bad] == [("unreadable", "")] * 5


def test_duplicate_names_stay_distinct(tmp_path, ground):
    for index, directory in enumerate(("north", "south")):
        write_image(tmp_path / directory / "1.jpg", ground[:200, index * 300 :][:, :200])
    write_image(tmp_path / "south/1.png", ground[300:500, :200])
    (tmp_path / "link").symlink_to(tmp_path / "north")
    directories = [tmp_path / name for name in ("north", "south", "north", "link")]
    out = tmp_path / "out"
    result = run_count(directories, out, annotate=True, labels=True)
    assert read_image_names(out) == ["north/1.jpg", "south/1.jpg", "south/1.png"]
    assert len(list((out / "annotated").rglob("*.jpg"))) == 3
    labelled = read_dataset(out / "to-correct")
    assert labelled.classes == tuple(result.by_class)
    assert [len(each.boxes) for each in labelled.train] == [
        int(row["plants"]) for row in read_csv_rows(out / "images.csv")
    ]


def test_labels_match_upright_copy(tmp_path, patch, reference):
    path = write_photo(tmp_path / "a.jpg", np.rot90(patch), orientation=6)
    run_count(path, tmp_path / "out", labels=True)
    [sample] = read_dataset(tmp_path / "out/to-correct").train
    assert read_image(sample.path).shape == patch.shape
    assert np.median(np.abs(sample.boxes.xy - reference.detect(read_image(path)).xy)) < 0.01


@pytest.mark.parametrize("name", ['=1+1,"%s".png', os.fsdecode(b"caf\xe9.png")])
def test_unusual_names_are_written_as_text(tmp_path, patch, name):
    write_image(tmp_path / "in" / name, patch)
    assert run_count(tmp_path / "in", tmp_path / "out", annotate=True).plants
    line = (tmp_path / "out/detections.csv").read_bytes().splitlines()[1]
    assert line.startswith(b'"\'=1+1,""%s"".png",' if name[0] == "=" else b"caf\xe9.png,")


def test_uncountable_images_have_no_total(tmp_path, patch):
    write_image(tmp_path / "in/capped.png", np.zeros_like(patch))
    write_image(tmp_path / "in/field.png", patch)
    coarse = run_count(tmp_path / "in", tmp_path / "coarse", gsd_cm=3.0)
    assert (coarse.plants, coarse.area_m2, coarse.by_status) == (None, None, {"uncountable": 2})
    assert "too coarse" in coarse.notes[0]
    fine = run_count(tmp_path / "in", tmp_path / "fine", gsd_cm=0.4)
    assert fine.area_m2 == pytest.approx(256 * 320 * 0.004**2)
    assert read_csv_rows(tmp_path / "fine/images.csv")[0]["plants"] == ""


def test_implausible_image_keeps_rows_and_labels_outside_total(tmp_path, patch, monkeypatch):
    write_image(tmp_path / "in/far.png", patch[:128])
    write_image(tmp_path / "in/near.png", patch)
    monkeypatch.setattr(
        countability,
        "_check_vegetation",
        lambda search, *_: len(search.bgr) == 128 and "implausible",
    )
    result = run_count(tmp_path / "in", tmp_path / "out", labels=True)
    far, near = read_csv_rows(tmp_path / "out/images.csv")
    assert (far["status"], far["plants"], far["reason"]) == ("uncountable", "", "implausible")
    assert result.plants == int(near["plants"]) < result.detections
    assert len(read_dataset(tmp_path / "out/to-correct").train) == 2


def test_lens_and_height_give_scale(tmp_path, patch):
    path, lens = tmp_path / "a.png", tmp_path / "lens.yaml"
    write_image(path, patch)
    Lens.from_focal(8, 4, (640, 512)).save(lens)
    result = run_count(path, tmp_path / "out", lens=lens, height_m=4.0)
    assert result.area_m2 == pytest.approx(256 * 320 * 0.004**2)
    assert "--lens" in run_count(path, tmp_path / "out", height_m=4.0).notes[0]


def test_blank_border_is_excluded_from_area(tmp_path, patch):
    write_image(tmp_path / "a.png", np.hstack([patch, np.full_like(patch, 255)]))
    result = run_count(tmp_path / "a.png", tmp_path / "out", gsd_cm=0.4)
    assert result.area_m2 == pytest.approx(256 * 320 * 0.004**2, rel=0.01)


def test_empty_directory_is_rejected(tmp_path):
    with pytest.raises(StandcountError, match="nothing to count"):
        run_count(tmp_path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_video_without_log_has_no_total(tmp_path, ground):
    write_video(tmp_path / "a.avi", [ground[step * 8 :][:256, :320] for step in range(4)], 10)
    result = run_count(tmp_path / "a.avi", tmp_path / "out", gsd_cm=0.4)
    assert (result.frames, result.plants, result.area_m2, result.by_class) == (4, None, None, {})
    assert result.parts[0]["plants_per_frame"] > 10
    assert read_image_names(tmp_path / "out") == [f"a.avi#{index}" for index in range(4)]


def test_small_job_skips_heavy_imports(tmp_path, patch):
    write_image(tmp_path / "a.jpg", patch)
    script = (
        "import sys; from standcount.cli import main\n"
        "assert main(['count', 'a.jpg', '--out', 'out']) == 0; print(*sys.modules)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    loaded = set(process.stdout.split())
    assert "onnxruntime" in loaded
    assert not loaded & {"scipy", "shapely", "rasterio", "pymavlink", "openvino", "onnx", "torch"}


@pytest.mark.parametrize(
    "options",
    [
        *({"gsd_cm": value} for value in ("0.4", True, 0, 1e-9, 4000, float("nan"))),
        {"detector": "model.onnx"},
        {"lens": 3},
        {"annotate": "no"},
    ],
    ids=str,
)
def test_count_settings_reject_invalid_value(options):
    with pytest.raises(StandcountError, match=next(iter(options))):
        CountSettings(**options)


@pytest.mark.parametrize("arguments", [(3, "out"), ([], "out"), ("a", None), ("a", "out", {})])
def test_count_rejects_invalid_argument(arguments):
    with pytest.raises(StandcountError, match=r"^(paths|out|settings): "):
        count(*arguments)


def test_count_uses_detector_section_of_config(tmp_path, patch):
    write_image(tmp_path / "a.png", patch)
    (tmp_path / "a.toml").write_text('[detector]\nthreshold = 0.999\nbackend = "onnxruntime"')
    settings = CountSettings(config=str(tmp_path / "a.toml"), gsd_cm=0.4)
    assert count(str(tmp_path / "a.png"), str(tmp_path / "out"), settings).plants == 0
