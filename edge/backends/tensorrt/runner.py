"""A loaded engine and its buffers. Methods that call CUDA run on its thread."""

from __future__ import annotations

import math
from typing import Any, Tuple

import numpy as np

from standcount.edge.backends.tensorrt.gpu import Gpu, check_result
from standcount.edge.detection.colour_balance import apply_gains
from standcount.edge.detection.tiling import MAX_TILE_PX, PADDING_BGR
from standcount.edge.model import BOX_STRIDE, HEAT_STRIDE

Outputs = Tuple[np.ndarray, np.ndarray]

INPUT_NAME = "image"
OUTPUT_NAMES = ("heat", "box")
# Not trt.nptype, which crashes in TensorRT 8.5 with numpy 1.24.
_DTYPES = {"UINT8": np.uint8, "HALF": np.float16, "FLOAT": np.float32}


class Runner:
    """A slot has one tile's pinned buffers. All slots share the device buffers, in stream order."""

    def __init__(self, gpu: Gpu, plan: bytes) -> None:
        cuda = self._cuda = gpu.cuda
        self._runtime = gpu.trt.Runtime(gpu.logger)  # it must outlive the engine
        self._engine = check_result(self._runtime.deserialize_cuda_engine(plan), "load the engine")
        self._context = check_result(self._engine.create_execution_context(), "start the engine")
        self._stream = cuda.Stream()
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._set_input_shape((MAX_TILE_PX, MAX_TILE_PX, 3))
        self._buffer_layouts = {
            name: (math.prod(shape), np.dtype(_DTYPES[self._engine.get_tensor_dtype(name).name]))
            for name, shape in self._shapes.items()
        }
        self._host_buffers: list[dict[str, np.ndarray]] = []
        self._done_events: list[Any] = []
        self._device_buffers = {}
        for name, (size, dtype) in self._buffer_layouts.items():
            address = self._device_buffers[name] = cuda.mem_alloc(size * dtype.itemsize)
            check_result(self._context.set_tensor_address(name, int(address)), f"bind {name}")
        # Warm up: the first run loads kernels, which is too slow for a frame in flight.
        self.prepare_slots(1, (MAX_TILE_PX, MAX_TILE_PX, 3))
        self._get_view(INPUT_NAME, 0)[:] = 0
        self.enqueue_tile(0)
        self.wait_for_tile(0)

    def prepare_slots(self, slot_count: int, tile_shape: tuple[int, ...]) -> None:
        """Provide `slot_count` slots for tiles of `tile_shape`. No tile may be queued."""
        cuda, layouts = self._cuda, self._buffer_layouts
        while len(self._host_buffers) < slot_count:
            buffers = {name: cuda.pagelocked_empty(*layout) for name, layout in layouts.items()}
            self._done_events.append(cuda.Event(cuda.event_flags.BLOCKING_SYNC))  # does not spin
            self._host_buffers.append(buffers)
        if self._shapes[INPUT_NAME][1:] != tile_shape:
            self._set_input_shape(tile_shape)

    def stage_tile(self, slot: int, tile: np.ndarray, gains: np.ndarray | None) -> None:
        """Copy `tile` into the pinned input buffer of `slot`, and pad it. Makes no CUDA call."""
        pixels, (height, width) = self._get_view(INPUT_NAME, slot), tile.shape[:2]
        apply_gains(tile, gains, pixels[:height, :width])
        pixels[height:] = pixels[:, width:] = PADDING_BGR[0]

    def enqueue_tile(self, slot: int) -> None:
        cuda, stream, device_buffers = self._cuda, self._stream, self._device_buffers
        cuda.memcpy_htod_async(device_buffers[INPUT_NAME], self._get_view(INPUT_NAME, slot), stream)
        check_result(self._context.execute_async_v3(stream.handle), "run the engine")
        for name in OUTPUT_NAMES:
            cuda.memcpy_dtoh_async(self._get_view(name, slot), device_buffers[name], stream)
        self._done_events[slot].record(stream)

    def wait_for_tile(self, slot: int) -> None:
        self._done_events[slot].synchronize()

    def get_outputs(self, slot: int, tile_shape: tuple[int, ...]) -> Outputs:
        """Return the outputs of `slot`, cropped to `tile_shape`. Makes no CUDA call."""
        height, width = tile_shape[:2]
        heat, box = (self._get_view(name, slot) for name in OUTPUT_NAMES)
        return (
            heat[:, : height // HEAT_STRIDE, : width // HEAT_STRIDE],
            box[:, : height // BOX_STRIDE, : width // BOX_STRIDE],
        )

    def close(self) -> None:
        """Free all resources while the CUDA context is current, in reverse dependency order."""
        self._context = None
        self._engine = None
        self._runtime = self._stream = None
        self._done_events.clear()
        self._device_buffers.clear()
        self._host_buffers.clear()

    def _set_input_shape(self, tile_shape: tuple[int, ...]) -> None:
        shape = (1, *tile_shape)
        check_result(
            self._context.set_input_shape(INPUT_NAME, shape), f"set the input shape to {tile_shape}"
        )
        outputs = {name: tuple(self._context.get_tensor_shape(name)) for name in OUTPUT_NAMES}
        self._shapes = {INPUT_NAME: shape, **outputs}

    def _get_view(self, name: str, slot: int) -> np.ndarray:
        shape = self._shapes[name][1:]
        return self._host_buffers[slot][name][: math.prod(shape)].reshape(shape)
