"""TensorRT plan building from an ONNX graph. Call it on the CUDA thread."""

from __future__ import annotations

import onnx

from standcount.edge.backends.tensorrt.gpu import Gpu, check_result
from standcount.edge.backends.tensorrt.runner import INPUT_NAME
from standcount.edge.detection.tiling import GRID_PX, MAX_TILE_PX
from standcount.edge.errors import StandcountError
from standcount.export.graph import convert_to_fp16

TYPICAL_TILE_HW = (1088, 1120)  # the shape to which the tiles of a 3072 x 2048 frame are padded
_WORKSPACE_BYTES = 1 << 30  # a Jetson's GPU shares system memory


def build_plan(gpu: Gpu, model: onnx.ModelProto, precision: str, model_precision: str) -> bytes:
    trt = gpu.trt
    builder = trt.Builder(gpu.logger)
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    if hasattr(trt.BuilderFlag, "FP16"):
        # TensorRT 8 needs this flag, and 10 ignores it.
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
        if precision != "fp32":
            config.set_flag(trt.BuilderFlag.FP16)  # also for the float layers of an INT8 engine
        if precision == "int8":
            config.set_flag(trt.BuilderFlag.INT8)
    else:  # from TensorRT 11, the graph's tensor types set the precision
        network = builder.create_network(0)
        if precision == "fp16" and model_precision != "fp16":
            model = convert_to_fp16(model)

    parser = trt.OnnxParser(network, gpu.logger)  # owns the weights until the build ends
    if not parser.parse(model.SerializeToString()):
        errors = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        remedy = "Export it again with 'standcount export'."
        raise StandcountError("TensorRT", f"the ONNX parser rejected the model ({errors})", remedy)

    profile = builder.create_optimization_profile()
    min_shape, max_shape = (1, GRID_PX, GRID_PX, 3), (1, MAX_TILE_PX, MAX_TILE_PX, 3)
    profile.set_shape(INPUT_NAME, min_shape, (1, *TYPICAL_TILE_HW, 3), max_shape)
    config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(network, config)
    return bytes(check_result(plan, f"build the {precision} engine"))
