"""In-process execution of the command line, with captured output."""

import contextlib
import io
import json
import logging
from typing import NamedTuple

from standcount.cli import main


class CommandResult(NamedTuple):
    exit_code: int
    out: str
    err: str

    @property
    def data(self):
        assert self.out, self.err
        return json.loads(self.out)


def run_standcount(*arguments):
    stdout, stderr = io.StringIO(), io.StringIO()
    handlers = logging.root.handlers[:]
    try:
        with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
            return CommandResult(
                main([str(argument) for argument in arguments]),
                stdout.getvalue(),
                stderr.getvalue(),
            )
    finally:
        logging.root.handlers[:] = handlers
