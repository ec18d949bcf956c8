"""A model with fixed weights that detects green dots, without torch or training."""

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from standcount.edge.model import METADATA_KEY, ModelInfo

INFO = ModelInfo(("seedling",), (0.5,), plant_px=12, gsd_cm=0.4)


def build_dot_model(info=INFO, outlier_scale=0.0):
    """Build the model. `outlier_scale` adds a large, unused channel that breaks INT8 `blur`."""
    greenness = np.zeros((2, 3, 4, 4))
    greenness[0] = np.array([-1, 2, -1])[:, None, None] / (16 * 100)
    greenness[1] = outlier_scale / (48 * 255)
    blur = np.zeros((2, 2, 3, 3))
    blur[0, 0], blur[1, 0] = np.outer([1, 16, 1], [1, 16, 1]) / 324, 1 / 9
    layers = {
        "green": ("planes", greenness, [0, 0], 4, 0),
        "blur": ("positive", blur, [0, 0], 1, 1),
        "logit": ("blur", np.array([9.0, -1]).reshape(1, 2, 1, 1), [-3], 1, 0),
        "box": ("blur", np.full((5, 2, 2, 2), 0.01), [-0.25, -0.25, -0.2, -0.2, 0], 2, 0),
    }
    weights, convolutions = [], {}
    for name, (source, kernel, bias, stride, pad) in layers.items():
        weights += [
            numpy_helper.from_array(np.float32(values), f"{name}.{suffix}")
            for suffix, values in (("weight", kernel), ("bias", bias))
        ]
        inputs = [source, f"{name}.weight", f"{name}.bias"]
        convolutions[name] = helper.make_node(
            "Conv", inputs, [name], strides=[stride] * 2, pads=[pad] * 4
        )
    nodes = [
        helper.make_node("Cast", ["image"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["floats"], ["planes"], perm=[0, 3, 1, 2]),
        convolutions.pop("green"),
        helper.make_node("Relu", ["green"], ["positive"]),
        *convolutions.values(),
        helper.make_node("Sigmoid", ["logit"], ["heat"]),
    ]
    make_value_info = helper.make_tensor_value_info
    outputs = [
        make_value_info(name, TensorProto.FLOAT, [1, channels, f"{name}_height", f"{name}_width"])
        for name, channels in (("heat", 1), ("box", 5))
    ]
    image = make_value_info("image", TensorProto.UINT8, [1, "height", "width", 3])
    graph = helper.make_graph(nodes, "dots", [image], outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {METADATA_KEY: info.to_json()})
    return model


def save_dot_model(path, **options):
    onnx.save(build_dot_model(**options), str(path))
    return path


def render_dots(width=320, height=256, seed=0):
    """Return a soil image with a green dot of one heat cell every 32 px, and the centres."""
    rng = np.random.default_rng(seed)
    bgr = rng.integers(-4, 5, (height, width, 3)) + np.array([80, 100, 120])
    bgr = bgr.astype(np.uint8)
    centres = [(x, y) for y in range(18, height - 8, 32) for x in range(18, width - 8, 32)]
    for x, y in centres:
        bgr[y - 2 : y + 2, x - 2 : x + 2] = 50, rng.integers(120, 170), 70
    return bgr, np.array(centres)


def save_dot_images(directory, count=4, labelled=False):
    """Write `count` images of 80 dots each, in the YOLO layout if `labelled`."""
    for seed in range(count):
        bgr, centres = render_dots(seed=seed)
        split = "val" if seed % 2 else "train"
        image_path = directory / (f"images/{split}/{seed}.png" if labelled else f"{seed}.png")
        image_path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imencode(".png", bgr)[1].tofile(image_path)
        if labelled:
            label_path = directory / f"labels/{split}/{seed}.txt"
            label_path.parent.mkdir(parents=True, exist_ok=True)
            rows = (f"0 {x / 320} {y / 256} {13 / 320} {13 / 256}\n" for x, y in centres)
            label_path.write_text("".join(rows))
            (directory / "classes.txt").write_text("seedling\n")
    return directory
