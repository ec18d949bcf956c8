"""The output directory of a training run. `train`, `prune` and `distill` share one lock."""

from __future__ import annotations

from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from standcount.edge.errors import StandcountError
from standcount.edge.output_directory import OutputDirectory

CHECKPOINT_FILE, MODEL_FILE = "checkpoint.pt", "model.onnx"


class RunDirectory(OutputDirectory):
    """Holds the results of a finished run, and `partial_checkpoint` of an unfinished one."""

    def __init__(self, path: Path) -> None:
        # The checkpoint is the summary file: earlier releases left only that when interrupted.
        super().__init__(path, "train", (CHECKPOINT_FILE, MODEL_FILE))
        self.partial_checkpoint = self.state_directory / CHECKPOINT_FILE

    def find_latest_checkpoint(self) -> Path:
        partial = self.partial_checkpoint
        return partial if partial.exists() else self.path / CHECKPOINT_FILE

    def commit(self) -> None:
        super().commit()
        self.partial_checkpoint.unlink(missing_ok=True)


@contextmanager
def open_run_directory(path: Path, resume: bool) -> Iterator[RunDirectory]:
    """Lock `path`. Unless `resume` is set, it must hold no model and no checkpoint."""
    directory = RunDirectory(path)
    with directory:
        if not resume and (
            directory.find_latest_checkpoint().exists() or (path / MODEL_FILE).exists()
        ):
            remedy = "Pass --resume to continue that run, or choose another --out."
            raise StandcountError(path, "the directory already holds a training run", remedy)
        directory.check_names([CHECKPOINT_FILE, MODEL_FILE])
        yield directory
