import dataclasses
import shutil

import pytest

from standcount.edge.detection.detector import Detector
from standcount.edge.errors import StandcountError
from standcount.edge.images import write_image
from standcount.edge.output_directory import OutputDirectory
from standcount.ingest import journal
from tests.ingest.makers import DETECTOR_SETTINGS, read_csv_rows, run_count


@pytest.fixture
def input_directory(tmp_path, ground):
    for index in range(5):
        write_image(tmp_path / f"in/{index}.png", ground[:160, index * 160 :][:, :160])
    return tmp_path / "in"


def run_interrupted(monkeypatch, input_directory, out, after):
    detect, allowed = Detector.analyse_image, iter(range(after))

    def detect_until_stopped(*arguments):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return detect(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Detector, "analyse_image", detect_until_stopped)
        run_count(input_directory, out)


def test_interrupted_job_resumes_to_same_files(tmp_path, input_directory, monkeypatch):
    out, complete = tmp_path / "out", tmp_path / "complete"
    run_interrupted(monkeypatch, input_directory, out, after=3)
    assert not (out / "detections.csv").exists()
    assert run_count(input_directory, out, annotate=True).resumed == 3
    run_count(input_directory, complete, annotate=True)
    for name in ("detections.csv", "images.csv", "annotated/0.png.jpg"):
        assert (out / name).read_bytes() == (complete / name).read_bytes()
    assert not (out / ".standcount/count/journal").exists()


def test_changed_file_or_threshold_is_not_resumed(tmp_path, input_directory, ground, monkeypatch):
    run_interrupted(monkeypatch, input_directory, tmp_path / "a", after=3)
    run_interrupted(monkeypatch, input_directory, tmp_path / "b", after=3)
    stricter = dataclasses.replace(DETECTOR_SETTINGS, threshold=0.7)
    assert run_count(input_directory, tmp_path / "a", detector=stricter).resumed == 0
    write_image(input_directory / "0.png", ground[400:560, :160])
    assert run_count(input_directory, tmp_path / "b").resumed == 2


def test_second_job_archives_previous_results(tmp_path, input_directory, monkeypatch):
    out = tmp_path / "out"
    run_count(input_directory, out, labels=True)
    (out / "to-correct/labels/train/0.txt").write_text("corrected")
    (out / "flight-0001").mkdir()
    first = (out / "detections.csv").read_bytes()
    run_interrupted(monkeypatch, input_directory, out, after=1)
    (tmp_path / "bad.png").write_bytes((input_directory / "1.png").read_bytes()[:900])
    assert not run_count(tmp_path / "bad.png", out).written
    assert (out / "detections.csv").read_bytes() == first

    run_count(input_directory / "4.png", out)
    assert {row["image"] for row in read_csv_rows(out / "detections.csv")} == {"4.png"}
    assert not (out / "to-correct").exists() and (out / "flight-0001").exists()
    assert (out / "earlier/1/detections.csv").read_bytes() == first
    assert (out / "earlier/1/to-correct/labels/train/0.txt").read_text() == "corrected"


@pytest.mark.parametrize("inside", [".", "results"])
def test_exported_images_are_not_input(input_directory, inside):
    counts = [
        run_count(input_directory, input_directory / inside, annotate=True, labels=True).frames
        for _ in range(3)
    ]
    assert counts == [5, 5, 5]


def test_concurrent_jobs_cannot_share_output_directory(tmp_path, input_directory):
    with OutputDirectory(tmp_path / "out", "count", ["count.json"]) as locked:
        with pytest.raises(StandcountError, match="another process"):
            run_count(input_directory, tmp_path / "out")
        assert locked.staging.is_dir()


def test_changed_release_is_not_resumed(tmp_path, input_directory, monkeypatch):
    run_interrupted(monkeypatch, input_directory, tmp_path / "out", after=3)
    monkeypatch.setattr(journal, "RELEASE", "99.0")
    assert run_count(input_directory, tmp_path / "out").resumed == 0


def test_results_without_state_directory_are_archived(tmp_path, input_directory):
    out = tmp_path / "out"
    run_count(input_directory, out, annotate=True)
    shutil.rmtree(out / ".standcount")
    run_count(input_directory, out)
    assert (out / "earlier/1/annotated").is_dir() and not (out / "annotated").exists()


def test_foreign_file_is_not_overwritten(input_directory):
    (input_directory / "images.csv").write_text("plot,count")
    with pytest.raises(StandcountError, match=r"images\.csv"):
        run_count(input_directory, input_directory)
    assert (input_directory / "images.csv").read_text() == "plot,count"


def test_state_directory_is_not_input(tmp_path, input_directory):
    state_directory = input_directory / ".standcount"
    (state_directory / "count/staging").mkdir(parents=True)
    shutil.copy(input_directory / "0.png", state_directory / "count/staging")
    assert run_count(input_directory, tmp_path / "out").frames == 5
    with pytest.raises(StandcountError, match="state directory"):
        run_count(state_directory, tmp_path / "out")
