import threading
from contextlib import closing

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array

from standcount.edge.backends import open_backend
from standcount.edge.backends.tensorrt.cache import (
    Engine,
    get_engine_path,
    load_engine,
    save_engine,
)
from standcount.edge.backends.tensorrt.gpu import get_gpu
from standcount.edge.detection.tiling import Tile, extract_tile, plan_tiles
from standcount.edge.errors import StandcountError
from standcount.export.builder import TYPICAL_TILE_HW, build_plan
from tests.doubles.jetson import jetson  # noqa: F401
from tests.doubles.model import render_dots, save_dot_model

pytestmark = pytest.mark.usefixtures("jetson")
SIZES_WH = [(320, 256), (32, 32), (1280, 1280), (320, 256), (320, 256), (64, 416), (96, 96)]


@pytest.fixture
def model(tmp_path):
    return save_dot_model(tmp_path / "model.onnx")


def open_engine(model):
    gpu = get_gpu()
    plan = gpu.submit(build_plan, gpu, onnx.load(str(model)), "fp32", "fp32").result()
    save_engine(model, gpu.identity, Engine(plan, "fp32", {}))
    return open_backend(model)


@pytest.fixture
def backend(model):
    with closing(open_engine(model)) as opened:
        yield opened


def assert_same_as_onnxruntime(backend, model, tiles):
    with closing(open_backend(model, "onnxruntime", 1)) as reference:
        matches = [
            all(map(np.array_equal, actual, expected))
            for actual, expected in zip(backend.infer(tiles), reference.infer(tiles))
        ]
    assert matches == [True] * len(tiles)


def test_default_backend_matches_onnxruntime_for_each_tile(backend, model):
    assert backend.name == "tensorrt"
    frame = render_dots(1400, 1400)[0]
    tiles = [frame[i * 9 :, i * 7 :][:height, :width] for i, (width, height) in enumerate(SIZES_WH)]
    for tile in tiles:
        assert_same_as_onnxruntime(backend, model, [tile])


def test_frame_has_one_shape_and_is_queued_before_first_wait(backend, jetson):  # noqa: F811
    frame = np.zeros((2048, 3072, 3), np.uint8)
    tiles = [extract_tile(frame, tile) for tile in plan_tiles((3072, 2048), margin_px=64)]
    assert len({tile.shape for tile in tiles}) > 1
    frame_calls = ["execute_async_v3"] * 6 + ["synchronize"] * 6
    jetson.machine.calls.clear()
    for _ in range(2):
        list(backend.infer(tiles))
    assert jetson.machine.calls == ["set_input_shape", *frame_calls, *frame_calls]
    assert tuple(np.max([tile.shape[:2] for tile in tiles], 0)) == TYPICAL_TILE_HW


@pytest.mark.parametrize("heat_channels", [1, 2])
def test_padded_tiles_match_onnxruntime_across_batches(model, heat_channels):
    graph = onnx.load(str(model))
    graph.graph.node[-1].input[0] = "logits"
    concat = onnx.helper.make_node("Concat", ["logit", "blur"][:heat_channels], ["all"], axis=1)
    select = onnx.helper.make_node("Gather", ["all", "channels"], ["logits"], axis=1)
    graph.graph.initializer.append(from_array(np.arange(heat_channels), "channels"))
    for node in (concat, select):
        graph.graph.node.insert(len(graph.graph.node) - 1, node)
    graph.graph.output[0].type.tensor_type.shape.dim[1].dim_value = heat_channels
    onnx.save(graph, str(model))
    tiles = [render_dots(32 * (1 + i % 3), 32 * (1 + i % 2), seed=i)[0] for i in range(40)]
    padded = [extract_tile(tile, Tile((0, 0, 96, 64), None)) for tile in tiles]
    with closing(open_engine(model)) as backend, closing(
        open_backend(model, "onnxruntime", 1)
    ) as cpu:
        results = zip(tiles, backend.infer(tiles), cpu.infer(padded))
        for tile, (heat, box), (expected_heat, expected_box) in results:
            height, width = tile.shape[:2]
            assert len(heat) == heat_channels
            assert np.array_equal(heat, expected_heat[:, : height // 4, : width // 4])
            assert np.array_equal(box, expected_box[:, : height // 8, : width // 8])
    assert tile is tiles[-1]


def test_tensorrt_warning_is_logged(model, jetson, caplog):  # noqa: F811
    open_engine(model).close()
    jetson.machine.multiprocessor_count = 4
    open_backend(model).close()
    assert "TensorRT: The engine was built for another device model" in caplog.messages


def test_abandoned_frame_does_not_affect_next_frame(backend, model):
    next(backend.infer([render_dots(seed=seed)[0] for seed in range(5)]))
    assert_same_as_onnxruntime(backend, model, [render_dots(seed=9)[0]])


def test_cuda_calls_run_on_one_thread_for_any_caller(backend, jetson):  # noqa: F811
    results = []
    caller = threading.Thread(target=lambda: results.extend(backend.infer([render_dots()[0]])))
    caller.start()
    caller.join()
    assert results[0][0].shape == (1, 64, 80)
    (owner,) = jetson.machine.depth
    assert {thread.ident: thread.name for thread in threading.enumerate()}[owner] == "cuda"
    assert jetson.machine.depth[owner] == 0  # pycuda aborts at exit otherwise


def test_failed_execution_raises_error(backend, jetson):  # noqa: F811
    list(backend.infer([render_dots()[0]]))
    jetson.trt.executes = False
    with pytest.raises(StandcountError, match="could not run the engine"):
        list(backend.infer([render_dots()[0]]))


def test_close_frees_gpu_memory(backend, jetson):  # noqa: F811
    assert len(jetson.machine.memory) == 3
    backend.close()
    get_gpu().submit(int).result()
    assert not jetson.machine.memory


def test_missing_engine_raises_error_without_cpu_fallback(model):
    with pytest.raises(StandcountError, match="standcount engine --model"):
        open_backend(model)


def test_load_engine_detects_corruption(model):
    identity, engine = {"tensorrt": "8.5"}, Engine(b"plan\nbytes", "fp16", {})
    save_engine(model, identity, engine)
    assert load_engine(model, identity) == engine
    path = get_engine_path(model, identity)
    original = path.read_bytes()
    for index in range(0, len(original), 5):
        flipped = original[:index] + bytes([original[index] ^ 1]) + original[index + 1 :]
        for corrupt in (original[:index], flipped):
            path.write_bytes(corrupt)
            assert load_engine(model, identity) is None
