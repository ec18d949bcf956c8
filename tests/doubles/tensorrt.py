"""A double of TensorRT, which .ci/check_bindings.py compares with each real release.

Its engines execute the ONNX graph on onnxruntime, through the device addresses they are given.
"""

from __future__ import annotations

import enum
import pickle
import types
from pathlib import Path

import numpy as np

from tests.doubles import cuda
from tests.doubles.strict import check_types, create_instance


class Behaviour:
    """State that tests set and inspect. The dictionaries and the set are keyed by precision."""

    def __init__(self):
        self.version = ""
        self.failing_builds = set()
        self.corruptions = {}  # functions that corrupt (heat, box)
        self.tile_s = {"fp32": 0.009, "fp16": 0.004, "int8": 0.003}
        self.clock_s = 0.0
        self.executes = True
        self.builds = []


behaviour = Behaviour()


def build_module(version):
    """Build the `tensorrt` module of release `version`."""
    major = int(version.split(".")[0])
    behaviour.version = version
    module = types.ModuleType("tensorrt")
    module.__version__ = version
    module.BuilderFlag = enum.Enum("BuilderFlag", ["FP16", "INT8"] if major < 11 else ["DEBUG"])
    flags = {"EXPLICIT_BATCH": 0} if major < 11 else {"STRONGLY_TYPED": 0}
    module.NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", flags)
    for cls in CLASSES:
        setattr(module, cls.__name__, cls)
    return module


DataType = enum.Enum("DataType", "FLOAT HALF UINT8")
MemoryPoolType = enum.Enum("MemoryPoolType", "WORKSPACE")
Severity = enum.Enum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE")


@check_types
class ILogger:
    Severity = Severity

    def __init__(self):
        pass

    def log(self, severity: Severity, msg: str):
        raise NotImplementedError


class INetworkDefinition:
    pass


@check_types
class ParserError:
    def desc(self):
        return self._text


@check_types
class OnnxParser:
    def __init__(self, network: INetworkDefinition, logger: ILogger):
        self._network, self._errors = network, []

    def parse(self, model: buffer):  # noqa: F821
        from tests.doubles.onnx_parser import find_parser_errors

        self._errors = list(find_parser_errors(model))
        if behaviour.version.startswith("8.") and not self._network._flags & 1:
            self._errors.append("only an explicit batch dimension is supported")
        self._network._model = None if self._errors else model
        return not self._errors

    @property
    def num_errors(self):
        return len(self._errors)

    def get_error(self, index: int):
        return create_instance(ParserError, text=self._errors[index])


@check_types
class IOptimizationProfile:
    def set_shape(self, input: str, min: Dims, opt: Dims, max: Dims):  # noqa: F821
        if not all(low <= optimum <= high for low, optimum, high in zip(min, opt, max)):
            raise RuntimeError("Shapes provided for the optimization profile are inconsistent")
        self._limits = {input: (min, max)}


@check_types
class IBuilderConfig:
    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int):
        pass

    def set_flag(self, flag: BuilderFlag):  # noqa: F821
        self._flags.add(flag.name)

    def add_optimization_profile(self, profile: IOptimizationProfile):
        self._limits = profile._limits
        return 0


@check_types
class Builder:
    def __init__(self, logger: ILogger):
        cuda.machine.require_context()
        self._logger = logger

    def create_network(self, flags: int):
        return create_instance(INetworkDefinition, flags=flags, model=None)

    def create_builder_config(self):
        return create_instance(IBuilderConfig, flags=set(), limits={})

    def create_optimization_profile(self):
        return create_instance(IOptimizationProfile, limits={})

    def build_serialized_network(self, network: INetworkDefinition, config: IBuilderConfig):
        import onnx

        from standcount.export.graph import convert_to_fp16

        model = onnx.load_from_string(network._model)
        is_quantised = any(node.op_type == "QuantizeLinear" for node in model.graph.node)
        is_fp16 = any(
            tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in model.graph.initializer
        )
        precision = (
            "int8" if is_quantised else "fp16" if is_fp16 or "FP16" in config._flags else "fp32"
        )
        behaviour.builds.append((precision, config._flags))
        lacks_int8_flag = (
            is_quantised and "INT8" not in config._flags and behaviour.version[:2] != "11"
        )
        if (
            "image" not in config._limits
            or lacks_int8_flag
            or precision in behaviour.failing_builds
        ):
            self._logger.log(Severity.ERROR, f"No implementation was found for {precision}")
            return None
        self._logger.log(Severity.INFO, "Engine generation completed")
        graph = (
            convert_to_fp16(model) if precision == "fp16" and not is_fp16 else model
        ).SerializeToString()
        target = behaviour.version, cuda.machine.gpu_name
        limits, multiprocessor_count = config._limits["image"], cuda.machine.multiprocessor_count
        return memoryview(pickle.dumps((target, graph, precision, limits, multiprocessor_count)))


@check_types
class Runtime:
    def __init__(self, logger: ILogger):
        cuda.machine.require_context()
        self._logger = logger

    def deserialize_cuda_engine(self, serialized_engine: buffer):  # noqa: F821
        from standcount.edge.backends.onnxruntime import open_session

        target, graph, precision, limits, multiprocessor_count = pickle.loads(serialized_engine)
        if target != (behaviour.version, cuda.machine.gpu_name):
            return None
        if multiprocessor_count != cuda.machine.multiprocessor_count:
            self._logger.log(Severity.WARNING, "The engine was built for another device model")
        session = open_session(Path("engine"), graph)
        return create_instance(ICudaEngine, session=session, precision=precision, limits=limits)


@check_types
class ICudaEngine:
    def create_execution_context(self):
        cuda.machine.require_context()
        return create_instance(IExecutionContext, engine=self, shape=None, addresses={})

    def get_tensor_dtype(self, name: str):
        return {"image": DataType.UINT8, "heat": DataType.FLOAT, "box": DataType.FLOAT}[name]


@check_types
class IExecutionContext:
    def set_input_shape(self, name: str, shape: Dims):  # noqa: F821
        cuda.machine.calls.append("set_input_shape")
        assert not any(stream._pending_work for stream in cuda.machine.streams.values())
        min_shape, max_shape = self._engine._limits
        is_in_profile = name == "image" and all(
            a <= b <= c for a, b, c in zip(min_shape, shape, max_shape)
        )
        self._shape = shape if is_in_profile else self._shape
        return is_in_profile

    def get_tensor_shape(self, name: str):
        # Each output's size is proportional to the input's, so one small run determines it.
        probe = np.zeros((1, 32, 32, 3), np.uint8)
        (output,) = self._engine._session.run([name], {"image": probe})
        batch, channels, rows, columns = output.shape
        return [batch, channels, rows * self._shape[1] // 32, columns * self._shape[2] // 32]

    def set_tensor_address(self, name: str, memory: int):
        self._addresses[name] = memory
        return name in ("image", "heat", "box") and memory % 256 == 0

    def execute_async_v3(self, stream_handle: int):
        cuda.machine.require_context()
        if not (behaviour.executes and self._shape and len(self._addresses) == 3):
            return False
        cuda.machine.calls.append("execute_async_v3")
        shape, addresses = self._shape, dict(self._addresses)
        cuda.machine.streams[stream_handle]._pending_work.append(
            lambda: self._execute(shape, addresses)
        )
        return True

    def _execute(self, shape, addresses):
        memory = {name: cuda.machine.memory[address] for name, address in addresses.items()}
        image = memory["image"][: np.prod(shape)].reshape(shape)
        outputs = self._engine._session.run(["heat", "box"], {"image": image})
        if self._engine._precision in behaviour.corruptions:
            outputs = behaviour.corruptions[self._engine._precision](*outputs)
        for name, output in zip(("heat", "box"), outputs):
            memory[name][: output.nbytes] = output.ravel().view(np.uint8)
        behaviour.clock_s += behaviour.tile_s[self._engine._precision]


CLASSES = (
    Builder,
    DataType,
    IBuilderConfig,
    ICudaEngine,
    IExecutionContext,
    ILogger,
    INetworkDefinition,
    IOptimizationProfile,
    MemoryPoolType,
    OnnxParser,
    ParserError,
    Runtime,
)
