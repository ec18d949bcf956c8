"""`standcount.fly`: builds the TensorRT engine if one is needed, and runs the daemon."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
import threading
from typing import Any, Iterator

from standcount.edge.cameras import Camera, is_live_source
from standcount.edge.config import Config, load_config
from standcount.edge.daemon.loop import Daemon
from standcount.edge.daemon.resources import Resources
from standcount.edge.errors import StandcountError, check_type
from standcount.edge.process_settings import preload_tls_libraries
from standcount.engines import prepare_engine


def fly(
    config: Config | str | os.PathLike[str], realtime: bool = False, camera: Camera | None = None
) -> dict[str, Any]:
    """Run with `config`, or the config file at that path, and return the totals.

    The run ends with the recording, or on SIGTERM or Ctrl-C.
    """
    check_type("config", config, Config, str, os.PathLike)
    check_type("realtime", realtime, bool)
    if camera is not None and not hasattr(camera, "read_frames"):
        raise StandcountError("camera", f"got {camera!r:.60}", "Set camera.source in the config.")
    if not isinstance(config, Config):
        config = load_config(os.fspath(config))
    if camera is None:
        _check_lens_is_set(config)
    preload_tls_libraries()
    config = dataclasses.replace(config, detector=prepare_engine(config.detector))
    with _stop_on_signals() as stop, contextlib.closing(Resources(config, camera)) as resources:
        result = Daemon(resources, stop, realtime).run()
    if not (resources.is_live or stop.is_set()):
        _check_replay(result, config)
    return result


def _check_lens_is_set(config: Config) -> None:
    """Fail before a live camera is opened, so that a restarting service does not hold it."""
    has_lens = config.lens.file or config.lens.focal_mm or config.guidance.enabled
    if not has_lens and is_live_source(config.camera.source or ""):
        remedy = "Give --lens FILE, or focal_mm and pixel_um under [lens] in the config."
        raise StandcountError("lens", "neither lens.file nor lens.focal_mm is set", remedy)


def _check_replay(result: dict[str, Any], config: Config) -> None:
    if not result["flights"]:
        cause = "the vehicle was not armed at the time of any frame"
        if config.flight.start == "capture":
            cause = "the log contains no capture command for any frame"
        raise StandcountError(config.link.mavlink, cause, "To count anyway, add --start always.")
    if result["by_status"].keys() == {"no_pose"}:
        raise StandcountError(
            config.link.mavlink,
            f"the log gives no pose for any frame (they are logged in {result['flight']})",
            "Check that the log is from this flight, that it has a GNSS fix, and that the frames' "
            "times are on the clock of its records.",
        )


@contextlib.contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
    stop = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return

    def handle_signal(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second signal ends the process immediately
        stop.set()

    previous_handlers = {
        number: signal.signal(number, handle_signal) for number in (signal.SIGTERM, signal.SIGINT)
    }
    try:
        yield stop
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
