"""From a checkpoint to ONNX, FP16, INT8 and a TensorRT engine."""

# A second copy under the directory's name would define distinct classes and exceptions.
if __name__ != "standcount.export":
    raise ImportError("import standcount.export, not export")
