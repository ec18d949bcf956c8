"""How every command writes results: lock, stage, commit. No foreign file is overwritten."""

from __future__ import annotations

import contextlib
import fnmatch
import itertools
import json
import logging
import os
import shutil
from pathlib import Path
from typing import Callable, Iterable, Iterator, Sequence

import filelock

from standcount.edge.errors import StandcountError
from standcount.edge.files import write_atomically

log = logging.getLogger(__name__)

STATE_DIRECTORY = ".standcount"
ARCHIVE_DIRECTORY = "earlier"


class OutputDirectory:
    """Context manager that holds `command`'s lock on `path`. Write to `staging`, then `commit`.

    `result_patterns` are glob patterns for the top-level entries that the command can write. The
    first is its summary file, which is present only while the other results are complete.
    `input_paths` are never moved. Files in `state_directory` survive a failed run.
    """

    def __init__(
        self,
        path: Path,
        command: str,
        result_patterns: Sequence[str],
        input_paths: Iterable[Path | None] = (),
    ) -> None:
        self.path, self._command, self._patterns = path, command, result_patterns
        self._input_paths = [each.resolve() for each in input_paths if each]
        self.state_directory = path / STATE_DIRECTORY / command
        self.staging = self.state_directory / "staging"
        self._manifest = self.state_directory / "manifest.json"
        self._pending_commit = self.state_directory / "commit.json"

    def __enter__(self) -> OutputDirectory:
        self.state_directory.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            stack.enter_context(_hold_lock(self.state_directory / "lock", self.path))
            if self._pending_commit.exists():
                self._apply_commit()
            shutil.rmtree(self.staging, ignore_errors=True)
            self.staging.mkdir()
            self._lock = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._pending_commit.exists():
            shutil.rmtree(self.staging, ignore_errors=True)
        self._lock.close()

    def list_previous_results(self) -> list[str]:
        """Return the names of the entries in `path` that an earlier run of the command wrote."""
        names = os.listdir(self.path)
        if self._manifest.exists():
            return sorted(set(names) & set(json.loads(self._manifest.read_bytes())))
        if self._patterns[0] not in names:
            return []
        # Results that were copied without the hidden state directory have no manifest.
        return sorted({name for each in self._patterns for name in fnmatch.filter(names, each)})

    def check_names(self, names: Iterable[str]) -> None:
        """Raise StandcountError if committing `names` would displace a foreign file or an input."""
        previous = self.list_previous_results()
        for name in names:
            if name not in previous and os.path.lexists(self.path / name):
                raise _build_collision_error(self.path / name, self._command)
        for name, input_path in itertools.product(previous, self._input_paths):
            if self.path.resolve() / name in (input_path, *input_path.parents):
                cause = f"this input is among the results that `{self._command}` would replace"
                raise StandcountError(input_path, cause, "Move it, or choose another --out.")

    def commit(self) -> None:
        """Move the previous results to `earlier/N`, and the contents of `staging` into `path`."""
        summary = self._patterns[0]
        new_names = sorted(os.listdir(self.staging), key=lambda name: name == summary)
        self.check_names(new_names)
        old_names = sorted(self.list_previous_results(), key=lambda name: name != summary)
        archives = (f"{ARCHIVE_DIRECTORY}/{number}" for number in itertools.count(1))
        archive = next(name for name in archives if not (self.path / name).exists())
        if old_names:
            (self.path / archive).mkdir(parents=True)
        # Once this record exists, the next run completes a commit that was interrupted.
        plan = {"archive": archive, "old": old_names, "new": new_names}
        write_atomically(self._pending_commit, json.dumps(plan).encode())
        self._apply_commit()
        if old_names:
            log.info("Moved the previous results in %s to %s", self.path, self.path / archive)

    def _apply_commit(self) -> None:
        plan = json.loads(self._pending_commit.read_bytes())
        moves = [(self.path / name, self.path / plan["archive"] / name) for name in plan["old"]]
        moves += [(self.staging / name, self.path / name) for name in plan["new"]]
        for source, target in moves:
            if os.path.lexists(source) and not os.path.lexists(target):
                source.rename(target)
        write_atomically(self._manifest, json.dumps(plan["new"]).encode())
        self._pending_commit.unlink()


@contextlib.contextmanager
def stage_output_file(
    path: Path, command: str, is_replaceable: Callable[[Path], bool] = lambda _: False
) -> Iterator[Path]:
    """Yield a temporary path with `path`'s name, and rename it to `path` if the block succeeds.

    An existing file is replaced only if `is_replaceable` identifies it as `command`'s own output.
    """
    staging = path.with_name(f".{path.name}.staging")
    staging.mkdir(parents=True, exist_ok=True)
    with _hold_lock(staging / ".lock", path):
        try:
            if os.path.lexists(path) and not (path.is_file() and is_replaceable(path)):
                raise _build_collision_error(path, command)
            yield staging / path.name
            with open(staging / path.name, "r+b") as file:
                os.fsync(file.fileno())
            (staging / path.name).replace(path)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


@contextlib.contextmanager
def _hold_lock(lock_path: Path, output_path: Path) -> Iterator[None]:
    try:
        lock = filelock.FileLock(lock_path).acquire(timeout=0)
    except filelock.Timeout:
        remedy = "Wait until it ends, or choose another output path."
        raise StandcountError(output_path, "another process is writing here", remedy) from None
    with lock:
        yield


def _build_collision_error(path: Path, command: str) -> StandcountError:
    cause = f"this path exists, and `{command}` does not overwrite it"
    return StandcountError(path, cause, "Move it, or choose another output path.")
