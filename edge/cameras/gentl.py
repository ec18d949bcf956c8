"""Cameras through their maker's GenTL producer, such as the one in Hikrobot's MVS."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from typing import Any

from standcount.edge.cameras.device import LossCounter, RawFrame
from standcount.edge.cameras.features import Features
from standcount.edge.cameras.pixels import get_pixel_format, view_pixels
from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.errors import StandcountError

# MVS sets GENICAM_GENTL64_PATH for login shells only, so a service does not see it.
_MVS_DIRECTORIES = ("/opt/MVS/lib/aarch64", "/opt/MVS/lib/64")


class GenTLDevice(Features):
    """`gentl:[PRODUCER.cti][#SERIAL]`."""

    def __init__(self, address: str, settings: CameraSettings) -> None:
        self._source = f"gentl:{address}"
        producer, _, serial = address.partition("#")
        try:
            from genicam import genapi
            from harvesters import core
        except ImportError as error:
            remedy = "In Standcount's directory, run: pip install '.[gentl]'"
            raise StandcountError(self._source, "harvesters is not installed", remedy) from error
        self._genapi, self._harvesters = genapi, core
        self._exit_stack = contextlib.ExitStack()
        self._losses = LossCounter()
        try:
            self._acquirer = self._open_camera(producer, serial)
            self._nodes = self._acquirer.remote_device.node_map
            self.apply_settings(settings)
            self.description = self.build_description()
            self._acquirer.num_buffers = max(5, self._acquirer.min_num_buffers)
            self._acquirer.timeout_period_on_update_event_data_call = 50  # ms; 1 keeps a core busy
            self._acquirer.start()
        except BaseException:
            self.close()
            raise

    def _open_camera(self, producer: str, serial: str) -> Any:
        for file in self._find_producers(producer):
            harvester = self._harvesters.Harvester()  # a new one, since `reset` works only once
            self._exit_stack.callback(harvester.reset)
            harvester.add_file(str(file), check_validity=True)
            harvester.update()
            for info in harvester.device_info_list:
                if not serial or info.serial_number == serial:
                    acquirer = self._create_acquirer(harvester, info)
                    # Separate from `reset`, so that the producer is freed even if this fails.
                    self._exit_stack.callback(acquirer.destroy)
                    return acquirer
            self._exit_stack.close()
        remedy = "Check its cable and serial number, and that the maker's own viewer sees it."
        raise StandcountError(self._source, "the producer finds no such camera", remedy)

    def _create_acquirer(self, harvester: Any, info: Any) -> Any:
        try:
            return harvester.create(info)
        except UnicodeDecodeError as error:
            cause = "the producer returns text that is not UTF-8, as MVS does on Python 3.11+"
            remedy = "Use aravis:, or run Standcount on Python 3.10 or older."
            raise StandcountError(self._source, cause, remedy) from error

    def _find_producers(self, producer: str) -> list[Path]:
        directories = os.environ.get("GENICAM_GENTL64_PATH", "").split(os.pathsep)
        paths = [Path(name) for name in (*directories, *_MVS_DIRECTORIES) if name]
        discovered = [file for path in paths for file in path.glob("*.cti")]
        files = [Path(producer)] if producer else list(dict.fromkeys(discovered))
        if not any(file.is_file() for file in files):
            remedy = "Install the camera maker's SDK, and give its file: gentl:/path/producer.cti"
            raise StandcountError(self._source, "there is no GenTL producer", remedy)
        return sorted(files, key=lambda file: "u3v" not in file.name.lower())  # USB responds first

    def grab_frame(self, timeout_s: float) -> RawFrame | None:
        # Raw, because harvesters' own arrays keep the padding at the end of each row.
        buffer = self._acquirer.try_fetch(timeout=timeout_s, is_raw=True)
        if buffer is None:
            return None
        arrival = time.monotonic()
        try:
            pixel_format = get_pixel_format(buffer.pixel_format)
            memory = memoryview(buffer.raw_buffer)[_get_optional(buffer, "image_offset") :]
            padding = _get_optional(buffer, "padding_x")
            raw = view_pixels(memory, buffer.width, buffer.height, pixel_format.channels, padding)
            lost_count = self._losses.count_lost(_get_optional(buffer, "frame_id"))
            return RawFrame(raw.copy(), pixel_format, arrival, lost_count)
        finally:
            buffer.parent.queue_buffer(buffer)

    def close(self) -> None:
        self._nodes = self._acquirer = None
        self._exit_stack.close()

    def has_feature(self, name: str) -> bool:
        node = getattr(self._nodes, name, None)
        return node is not None and bool(self._genapi.is_available(node))

    def get_feature(self, name: str) -> Any:
        return getattr(self._nodes, name).value

    def set_feature(self, name: str, text: str) -> None:
        getattr(self._nodes, name).from_string(text)

    def get_range(self, name: str) -> tuple[Any, ...]:
        node = getattr(self._nodes, name)
        if isinstance(node, self._genapi.IEnumeration):
            return tuple(node.symbolics)
        return node.min, node.max


def _get_optional(buffer: Any, name: str) -> int:
    """Return the attribute `name` of `buffer`, or 0 if the producer does not implement it."""
    from genicam.gentl import GenericException

    try:
        return int(getattr(buffer, name))
    except GenericException:
        return 0
