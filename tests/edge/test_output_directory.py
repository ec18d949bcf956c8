from pathlib import Path

import pytest

from standcount.edge.errors import StandcountError
from standcount.edge.output_directory import OutputDirectory, stage_output_file

PATTERNS = ("summary.json", "*.csv", "spray")


def write_results(path, files, input_paths=()):
    with OutputDirectory(path, "review", PATTERNS, input_paths) as output:
        for name, text in files.items():
            (output.staging / name).parent.mkdir(exist_ok=True)
            (output.staging / name).write_text(text)
        output.commit()


def read_tree(path):
    files = (file for file in path.rglob("*") if file.is_file() and ".standcount" not in file.parts)
    return {file.relative_to(path).as_posix(): file.read_text() for file in files}


def test_commit_archives_previous_results_and_keeps_foreign_files(tmp_path):
    write_results(tmp_path, {"summary.json": "1", "spray/rates.shp": "1"})
    (tmp_path / "notes.csv").write_text("user")
    write_results(tmp_path, {"summary.json": "2"})
    assert read_tree(tmp_path) == {
        "summary.json": "2",
        "notes.csv": "user",
        "earlier/1/summary.json": "1",
        "earlier/1/spray/rates.shp": "1",
    }


def test_commit_refuses_to_displace_foreign_file(tmp_path):
    (tmp_path / "plants.csv").write_text("user")
    with pytest.raises(StandcountError, match=r"plants\.csv: this path exists"):
        write_results(tmp_path, {"summary.json": "1", "plants.csv": "1"})
    assert read_tree(tmp_path) == {"plants.csv": "user"}


def test_commit_archives_results_without_manifest(tmp_path):
    for name in ("summary.json", "zones.csv", "notes.txt"):
        (tmp_path / name).write_text("0")
    write_results(tmp_path, {"summary.json": "1"})
    assert set(read_tree(tmp_path)) == {
        "summary.json",
        "notes.txt",
        "earlier/1/summary.json",
        "earlier/1/zones.csv",
    }


def test_commit_refuses_to_move_input(tmp_path):
    write_results(tmp_path, {"summary.json": "1", "spray/rates.shp": "1"})
    with pytest.raises(StandcountError, match="this input"):
        write_results(tmp_path, {"summary.json": "2"}, [tmp_path / "spray/rates.shp"])
    assert (tmp_path / "summary.json").read_text() == "1"


def test_second_writer_is_refused(tmp_path):
    with OutputDirectory(tmp_path, "review", PATTERNS) as first:
        with pytest.raises(StandcountError, match="another process"):
            write_results(tmp_path, {"summary.json": "2"})
        assert first.staging.is_dir()


@pytest.mark.parametrize("completed_renames", range(4))
def test_interrupted_commit_is_completed_by_next_run(tmp_path, monkeypatch, completed_renames):
    write_results(tmp_path, {"summary.json": "1", "plants.csv": "1"})
    rename, targets = Path.rename, []

    def rename_until_interrupted(source, target):
        if len(targets) == completed_renames:
            raise KeyboardInterrupt
        targets.append(rename(source, target))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", rename_until_interrupted)
        write_results(tmp_path, {"summary.json": "2", "plants.csv": "2"})
    assert (tmp_path / "summary.json").exists() == (completed_renames == 0)
    with OutputDirectory(tmp_path, "review", PATTERNS):
        assert read_tree(tmp_path) == {
            "summary.json": "2",
            "plants.csv": "2",
            "earlier/1/summary.json": "1",
            "earlier/1/plants.csv": "1",
        }


def test_output_file_is_replaced_only_if_replaceable_and_complete(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_text("old")
    with pytest.raises(StandcountError, match="does not overwrite"):
        stage_output_file(path, "export").__enter__()
    with pytest.raises(OSError), stage_output_file(path, "export", Path.exists) as staged:
        staged.write_text("partial")
        raise OSError
    assert read_tree(tmp_path) == {"model.onnx": "old"}
    with stage_output_file(path, "export", Path.exists) as staged:
        staged.write_text("new")
    assert read_tree(tmp_path) == {"model.onnx": "new"}
