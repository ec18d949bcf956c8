"""USB3 Vision and GigE Vision cameras through Aravis 0.8."""

from __future__ import annotations

import contextlib
import ctypes
import time
import weakref
from collections import deque
from typing import Any

import numpy as np

from standcount.edge.cameras.device import ArrivalClock, LossCounter, RawFrame
from standcount.edge.cameras.features import Features
from standcount.edge.cameras.pixels import get_pixel_format, view_pixels
from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.errors import StandcountError

# In earlier releases, asynchronous USB can hang when the camera is unplugged or closed.
MIN_ASYNC_VERSION = (0, 8, 28)
_QUEUED_BUFFERS = 5
_BOOLEANS = {"1": True, "true": True, "0": False, "false": False}
_PARSERS: dict[str, Any] = {"integer": int, "float": float, "string": str}
_OPEN_REMEDY = (
    "Plug the camera into a USB 3 port, or plug it in again, and run systemd/install.sh for its"
    " udev rule. If Aravis never opens it, install the maker's SDK and use gentl:."
)


class AravisDevice(Features):
    """`aravis:` is the first USB camera, and `aravis:ID` a named one on USB or Ethernet."""

    def __init__(self, device_id: str, settings: CameraSettings) -> None:
        self._aravis = load_aravis()
        self._camera = self._open_camera(device_id)
        self._device = self._camera.get_device()
        self._stream: Any = None
        self._memory: dict[Any, np.ndarray] = {}  # by Aravis buffer
        self._free_buffers: deque[Any] = deque()
        self._clock, self._losses = ArrivalClock(), LossCounter()
        try:
            self._start_stream(settings)
        except BaseException:
            self.close()
            raise

    def _open_camera(self, device_id: str) -> Any:
        aravis = self._aravis
        is_fake = device_id.startswith("Fake")
        # GigE discovery broadcasts on every network and takes a second.
        interfaces = ["Fake"] if is_fake else ["USB3Vision", "GigEVision" if device_id else None]
        for index in range(aravis.get_n_interfaces()):
            name = aravis.get_interface_id(index)
            (aravis.enable_interface if name in interfaces else aravis.disable_interface)(name)
        try:
            return aravis.Camera.new(device_id or None)
        except RuntimeError as error:  # GLib.Error
            cause = getattr(error, "message", str(error))
            raise StandcountError(f"aravis:{device_id}", cause, _OPEN_REMEDY) from error

    def _start_stream(self, settings: CameraSettings) -> None:
        camera = self._camera
        if camera.is_uv_device() and read_aravis_version() >= MIN_ASYNC_VERSION:
            camera.uv_set_usb_mode(self._aravis.UvUsbMode.ASYNC)
        camera.stop_acquisition()  # a killed process leaves it streaming, with its format locked
        self.apply_settings(settings)
        self.description = self.build_description()
        self._payload_bytes = camera.get_payload()
        self._stream = camera.create_stream(None, None)
        for _ in range(_QUEUED_BUFFERS):
            self._queue_buffer()
        camera.start_acquisition()

    def grab_frame(self, timeout_s: float) -> RawFrame | None:
        buffer = self._stream.timeout_pop_buffer(round(timeout_s * 1e6))
        if buffer is None:
            return None
        if buffer.get_status() != self._aravis.BufferStatus.SUCCESS:
            self._stream.push_buffer(buffer)
            return None
        self._queue_buffer()
        # The frame references the buffer, so a frame that is never decoded is never copied.
        view = np.frombuffer(self._memory[buffer].data, np.uint8)
        weakref.finalize(view, self._free_buffers.append, buffer).atexit = False
        pixel_format = get_pixel_format(buffer.get_image_pixel_format())
        padding = buffer.get_image_padding()[0] if hasattr(buffer, "get_image_padding") else 0
        size = (buffer.get_image_width(), buffer.get_image_height())
        # Aravis timestamps use the wall clock; some cameras' own clocks run at the wrong rate.
        arrival = self._clock.get_arrival_time(time.time() - buffer.get_system_timestamp() / 1e9)
        raw = view_pixels(view, *size, pixel_format.channels, padding)
        return RawFrame(raw, pixel_format, arrival, self._losses.count_lost(buffer.get_frame_id()))

    def _queue_buffer(self) -> None:
        if not self._free_buffers:
            memory = np.zeros(self._payload_bytes, np.uint8)
            buffer = self._aravis.Buffer.new(memory.size, memory.ctypes.data)
            self._memory[buffer] = memory
            self._free_buffers.append(buffer)
        self._stream.push_buffer(self._free_buffers.pop())

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # the camera may be unplugged
            self._camera.stop_acquisition()
        # Releasing these references ends the stream thread and frees the USB interface. Only
        # then can the memory that the stream writes to be freed.
        self._stream = self._device = self._camera = None
        self._memory.clear()

    def has_feature(self, name: str) -> bool:
        return bool(self._device.is_feature_available(name))

    def get_feature(self, name: str) -> Any:
        return getattr(self._device, f"get_{self._get_type(name)}_feature_value")(name)

    def set_feature(self, name: str, text: str) -> None:
        type_name = self._get_type(name)
        value = _BOOLEANS[text.lower()] if type_name == "boolean" else _PARSERS[type_name](text)
        getattr(self._device, f"set_{type_name}_feature_value")(name, value)

    def get_range(self, name: str) -> tuple[Any, ...]:
        type_name = self._get_type(name)
        if type_name == "string":
            return tuple(self._device.dup_available_enumeration_feature_values_as_strings(name))
        return tuple(getattr(self._device, f"get_{type_name}_feature_bounds")(name))

    def _get_type(self, name: str) -> str:
        node = self._device.get_feature(name)
        for type_name in ("string", "float", "integer"):
            if isinstance(node, getattr(self._aravis, f"Gc{type_name.title()}")):
                return type_name
        return "boolean"


def load_aravis() -> Any:
    try:
        import gi

        gi.require_version("Aravis", "0.8")
        from gi.repository import Aravis
    except (ImportError, ValueError) as error:
        remedy = "Run systemd/install.sh, or install python3-gi and gir1.2-aravis-0.8."
        raise StandcountError("aravis:", f"Aravis 0.8 is missing ({error})", remedy) from error
    return Aravis


def read_aravis_version() -> tuple[int, int, int]:
    """Return the library's version. Releases before 0.8.20 do not report it, and give 0.8.0."""
    library = ctypes.CDLL("libaravis-0.8.so.0")  # the typelib omits the version functions
    return 0, 8, library.arv_get_micro_version() if hasattr(library, "arv_get_micro_version") else 0
