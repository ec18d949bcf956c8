import shutil
from dataclasses import replace

import pytest

from standcount.edge.errors import StandcountError
from standcount.edge.model import read_model_info
from standcount.training import loop
from standcount.training.batches import Batches
from standcount.training.checkpoint import load_checkpoint
from standcount.training.run import train
from standcount.training.run_directory import open_run_directory
from standcount.training.settings import TrainSettings

SETTINGS = TrainSettings(steps=3, batch=2, crop_px=64, threads=1, start_from="default")


@pytest.mark.parametrize("command", [["train"], ["prune"], ["distill", "--teacher=default"]])
def test_second_run_on_locked_directory_is_refused(command, dataset_path, run_command, tmp_path):
    with open_run_directory(tmp_path, resume=False):
        message = run_command(*command, dataset_path, "--out", tmp_path, should_fail=True)
    assert "another process" in message


def test_interrupted_run_is_kept_and_resumed(dataset_path, tmp_path, monkeypatch):
    def sample_until_saved(batches, sample_batch=Batches.sample_batch):
        if list(tmp_path.rglob("checkpoint.pt")):
            raise KeyboardInterrupt
        return sample_batch(batches)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_SAVE_INTERVAL_S", -1)
        patch.setattr(Batches, "sample_batch", sample_until_saved)
        train(dataset_path, tmp_path, SETTINGS)
    assert load_checkpoint(tmp_path).progress["step"] == 1
    with pytest.raises(StandcountError, match="--resume"):
        train(dataset_path, tmp_path, SETTINGS)
    result = train(dataset_path, tmp_path, replace(SETTINGS, resume=True))
    assert result["steps"] == 3
    assert list(tmp_path.rglob("*.pt")) == [tmp_path / "checkpoint.pt"]
    metrics, weed = read_model_info(tmp_path / "model.onnx").metrics, result["by_class"]["weed"]
    assert metrics["weed_precision"] == pytest.approx(weed["precision"])


@pytest.mark.parametrize("names", [["checkpoint.pt"], ["checkpoint.pt", "model.onnx"]])
def test_resume_without_manifest_archives_previous_files(names, dataset_path, run_path, tmp_path):
    for name in names:
        shutil.copy(run_path / name, tmp_path)
    assert train(dataset_path, tmp_path, replace(SETTINGS, steps=91, resume=True))["steps"] == 91
    for name in names:
        assert (tmp_path / "earlier/1" / name).read_bytes() == (run_path / name).read_bytes()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("steps", 2.5),
        ("minutes", "10"),
        ("minutes", 0),
        ("batch", None),
        ("start_from", 1),
        ("resume", "no"),
        ("loss", "l2"),
        ("gsd_cm", -1),
        ("gsd_cm", 4000),
        ("gsd_cm", float("nan")),
    ],
)
def test_train_settings_refuses_invalid_value(name, value):
    with pytest.raises(StandcountError, match=name):
        TrainSettings(**{name: value})


@pytest.mark.parametrize("arguments", [(None, "out"), ("data", 1), ("data", "out", {"steps": 1})])
def test_train_refuses_wrong_argument_type(arguments):
    with pytest.raises(StandcountError, match="expected"):
        train(*arguments)
