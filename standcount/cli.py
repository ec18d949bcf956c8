"""The command line. Only the selected command is imported, so start-up stays short."""

from __future__ import annotations

import argparse
import importlib
import json
import logging
import os
import sys
from typing import Any, NamedTuple, Sequence

from standcount.edge import RELEASE
from standcount.edge.errors import StandcountError
from standcount.edge.process_settings import configure_process

COMMANDS = {
    "demo": "fly a simulated field through the real daemon, then write its report",
    "plan": "write survey or spot-sample missions for a field boundary",
    "run": "the daemon: count from a camera and a MAVLink link, or replay a recording",
    "count": "count plants in images, video, geotagged photos or an orthomosaic",
    "review": "turn a flight into a report, plant list, GIS files and prescriptions",
    "rows": "find the weeder's navigation line in each frame",
    "train": "train a detector on labelled images",
    "eval": "score a model against labelled images",
    "prune": "remove a model's least useful channels, then fine-tune it",
    "distill": "train a small model from a larger one",
    "explain": "draw what the model looked at (Grad-CAM)",
    "mask-rows": "mask crop rows, so that only weeds are left to label",
    "export": "write a model as fp32, FP16 or INT8 ONNX",
    "engine": "build and check the TensorRT engine, on the Jetson",
    "calibrate": "calibrate the lens, or the mount and latency",
    "bench": "measure frames per second by stage",
    "doctor": "check the aircraft before a flight",
}

EXTRAS = {
    "review": (
        "jinja2",
        "openpyxl",
        "pi_heif",
        "plotly",
        "pyogrio",
        "pyproj",
        "pyulog",
        "rasterio",
    ),
    "train": ("matplotlib", "torch", "tqdm", "yaml"),
    "cluster": ("dask", "distributed"),
    "gentl": ("genicam", "harvesters"),
    "openvino": ("openvino",),
}
_EXIT_INTERRUPTED, _EXIT_BROKEN_PIPE = 130, 141  # 128 + SIGINT and 128 + SIGPIPE
_VERBOSE_HELP = "print tracebacks and debug messages"

log = logging.getLogger(__name__)


class CommandResult(NamedTuple):
    """The result of a command's `execute`: `data` is printed with --json, otherwise `text`."""

    data: dict[str, Any]
    text: str
    ok: bool = True  # if False, the exit status is 1


def build_parser(selected_command: str | None) -> argparse.ArgumentParser:
    """Build a parser that lists every command and has the arguments of `selected_command`."""
    parser = argparse.ArgumentParser(prog="standcount", description="Count seedlings from the air.")
    parser.add_argument("--version", action="version", version=f"standcount {RELEASE}")
    parser.add_argument("--verbose", action="store_true", help=_VERBOSE_HELP)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name == selected_command:
            module = importlib.import_module(f"standcount.commands.{name.replace('-', '_')}")
            subparser.add_argument("--json", action="store_true", help="print the result as JSON")
            subparser.add_argument("--verbose", action="store_true", help=_VERBOSE_HELP)
            module.add_arguments(subparser)
            subparser.set_defaults(execute=module.execute)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` (default: the process's arguments) and return the exit status."""
    # OpenCV reads this on import. It warns of each private TIFF tag, and cameras write several.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
    # --verbose is parsed first, so that it applies in any position and to a command's imports.
    verbose_parser = argparse.ArgumentParser(prog="standcount", add_help=False, allow_abbrev=False)
    verbose_parser.add_argument("--verbose", action="store_true")
    flags, arguments = verbose_parser.parse_known_args(argv)
    command = arguments[0] if arguments else ""
    logging.basicConfig(format="%(message)s", level=logging.WARNING, force=True)
    logging.getLogger("standcount").setLevel(logging.DEBUG if flags.verbose else logging.INFO)
    log.debug("Standcount %s, Python %s", RELEASE, sys.version)
    try:
        try:
            return _run_command(build_parser(command).parse_args(arguments))
        finally:
            _flush_stdout()
    except BrokenPipeError:
        return _EXIT_BROKEN_PIPE
    except KeyboardInterrupt:
        log.debug("Interrupted", exc_info=True)
        return _EXIT_INTERRUPTED
    except Exception as error:
        log.debug("The command failed", exc_info=True)
        print(f"standcount: {_convert_error(error, command)}", file=sys.stderr)
        return 1


def _run_command(args: argparse.Namespace) -> int:
    configure_process(args.command)
    result: CommandResult | None = args.execute(args)
    if result is None:  # the command streamed its own output
        return 0
    print(json.dumps(result.data) if args.json else result.text)
    return 0 if result.ok else 1


def _flush_stdout() -> None:
    """Flush now. On failure, discard the buffer, or the flush at exit would print an error."""
    try:
        print(end="", flush=True)  # does nothing if the process started without a stdout
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _convert_error(error: Exception, command: str) -> StandcountError:
    """Describe `error`, which `command` raised, with a cause and a remedy."""
    if isinstance(error, StandcountError):
        return error
    if isinstance(error, OSError):
        remedy = "Check the path, its permissions and the free disk space."
        return StandcountError(error.filename or command, error.strerror or str(error), remedy)
    if isinstance(error, ModuleNotFoundError):
        module = (error.name or "").split(".")[0]
        for extra, modules in EXTRAS.items():
            if module in modules:
                remedy = f"In Standcount's directory, run: pip install '.[{extra}]'"
                return StandcountError(command, f"{module} is not installed", remedy)
    cause = " ".join([f"unexpected {type(error).__name__}:", *str(error).split()]).rstrip(":")
    return StandcountError(command, cause, "Add --verbose for a traceback to report.")
