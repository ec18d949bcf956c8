"""Errors that a user can fix. The command line prints them without a traceback."""

from __future__ import annotations

import os
from pathlib import Path


class StandcountError(Exception):
    """An error with its `subject` (a file, device or setting), its `cause` and a `remedy`."""

    def __init__(self, subject: object, cause: str, remedy: str) -> None:
        super().__init__(str(subject), cause, remedy)
        self.subject, self.cause, self.remedy = str(subject), cause, remedy

    def __str__(self) -> str:
        text = f"{self.subject}: {self.cause.rstrip('.')}. {self.remedy}"
        return text.encode(errors="backslashreplace").decode()  # a file name may not be UTF-8


def check_type(name: str, value: object, *expected_types: type) -> None:
    """Raise StandcountError unless `value`, the argument `name`, has one of `expected_types`."""
    if not isinstance(value, expected_types):
        expected = " or ".join(each.__name__ for each in expected_types).replace("NoneType", "None")
        cause = f"expected {expected}, got {type(value).__name__}"
        raise StandcountError(name, cause, "See docs/api.md.")


def convert_path(name: str, value: str | os.PathLike[str]) -> Path:
    """Return `value`, the argument `name`, as a Path. Raise StandcountError for another type."""
    check_type(name, value, str, os.PathLike)
    return Path(os.fsdecode(value))
