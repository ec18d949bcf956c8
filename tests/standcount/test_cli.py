import os
import subprocess
import sys
from unittest import mock

import pytest

from standcount.cli import main
from standcount.edge import RELEASE

# Runs the command line with `doctor` replaced by a command that only returns a result.
SCRIPT = """
import sys
from standcount import cli
from standcount.commands import doctor
doctor.execute = lambda args: cli.CommandResult({}, "result")
sys.exit(cli.main())
"""


def run_cli(arguments, **options):
    environment = {**os.environ, "PYTHONUNBUFFERED": ""}
    command = [sys.executable, "-c", SCRIPT, *arguments]
    process = subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True, **options)
    return process.returncode, process.stderr


@pytest.fixture
def failing_command(monkeypatch):
    execute = mock.Mock(side_effect=ValueError("first line\nsecond line"))
    monkeypatch.setattr("standcount.commands.doctor.execute", execute)
    return execute


def test_version_prints_release(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"standcount {RELEASE}\n"


def test_unexpected_exception_prints_one_line(failing_command, capsys):
    assert main(["doctor"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "doctor: unexpected ValueError: first line second line. Add --verbose" in line


@pytest.mark.parametrize("arguments", [["--verbose", "doctor"], ["doctor", "--json", "--verbose"]])
def test_verbose_prints_traceback_and_debug_messages(failing_command, capsys, arguments):
    assert main(arguments) == 1
    stderr = capsys.readouterr().err
    assert "Traceback" in stderr and f"Standcount {RELEASE}" in stderr


def test_missing_module_names_its_extra(failing_command, capsys):
    failing_command.side_effect = ModuleNotFoundError(name="rasterio.warp")
    assert main(["doctor"]) == 1
    assert "pip install '.[review]'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flag", ["--threads=1.5", "--threads=0", "--threshold=nan", "--threshold=x"]
)
def test_invalid_number_names_expected_value(capsys, flag):
    with pytest.raises(SystemExit, match="2"):
        main(["run", flag])
    assert "expected a positive" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [["doctor"], ["--help"]])
def test_broken_pipe_exits_silently(arguments):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "wb") as stdout:
        assert run_cli(arguments, stdout=stdout) == (141, "")


def test_closed_stdout_prints_no_error():
    assert run_cli(["doctor"], preexec_fn=lambda: os.close(1)) == (0, "")


def test_full_stdout_prints_one_line():
    with open("/dev/full", "wb") as stdout:
        status, stderr = run_cli(["doctor"], stdout=stdout)
    assert (status, stderr.count("\n")) == (1, 1)
    assert "No space left" in stderr
