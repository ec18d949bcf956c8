"""Detection with each peer method. peers.py runs this script in the peers' environment."""

import argparse
import json
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import offline  # noqa: F401
from ultralytics import YOLO

CORE_COUNT = len(os.sched_getaffinity(0))
TILE_HW, MARGIN_PX = (1056, 1088), 32  # six such tiles cover 3072 x 2048
CONFIDENCE = 0.25


def build_sahi_detector(weights, frame):
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained("ultralytics", str(weights), device="cpu")
    rgb = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
    return lambda: get_sliced_prediction(rgb, model, verbose=0).object_prediction_list


def build_supervision_detector(weights, frame):
    import supervision as sv

    model = YOLO(weights)
    slicer = sv.InferenceSlicer(lambda tile: sv.Detections.from_ultralytics(model(tile)[0]))
    return partial(slicer, frame)


def export_onnx(weights):
    path = weights.with_suffix(".onnx")
    if not path.exists():
        YOLO(weights).export(format="onnx", imgsz=TILE_HW, max_det=1000)
    return path


def compute_tile_origins(frame):
    def compute_offsets(length, side):
        count = -(-(length - 2 * MARGIN_PX) // (side - 2 * MARGIN_PX))
        return np.linspace(0, length - side, count).astype(int).tolist()

    ys, xs = map(compute_offsets, frame.shape[:2], TILE_HW)
    return [(x, y) for y in ys for x in xs]


def crop_tile(frame, x, y):
    return np.ascontiguousarray(frame[y : y + TILE_HW[0], x : x + TILE_HW[1]])


def to_nchw(tile):
    return cv2.dnn.blobFromImage(tile, 1 / 255, swapRB=True)


def build_tiled_detector(infer_tile, frame):
    """Return a detector that runs `infer` on one tile per core, then one NMS over `frame`."""
    pool = ThreadPoolExecutor(CORE_COUNT)

    def detect_tile(origin):
        rows = infer_tile(crop_tile(frame, *origin))[0]
        if rows.shape[1] == 6:  # corners, score and class, already suppressed
            rows = rows[rows[:, 4] > CONFIDENCE]
            return np.c_[rows[:, :2] + origin, rows[:, 2:4] - rows[:, :2], rows[:, 4]]
        rows = rows[:, rows[4] > CONFIDENCE].T
        rows = np.c_[rows[:, :2] - rows[:, 2:4] / 2 + origin, rows[:, 2:5]]
        return rows[list(cv2.dnn.NMSBoxes(rows[:, :4], rows[:, 4], CONFIDENCE, 0.5))]

    def detect_frame():
        rows = np.concatenate(list(pool.map(detect_tile, compute_tile_origins(frame))))
        return cv2.dnn.NMSBoxes(rows[:, :4], rows[:, 4], CONFIDENCE, 0.5)

    return detect_frame


def build_onnxruntime_detector(weights, frame):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(export_onnx(weights), options)
    return build_tiled_detector(lambda tile: session.run(None, {"images": to_nchw(tile)})[0], frame)


def build_openvino_detector(weights, frame, int8=False):
    import openvino as ov

    core, path = ov.Core(), export_onnx(weights)
    if int8:
        source, path = path, path.with_suffix(".int8.xml")
        if not path.exists():
            import nncf

            tiles = nncf.Dataset(
                [to_nchw(crop_tile(frame, *origin)) for origin in compute_tile_origins(frame)]
            )
            # Box decoding stays in floats, as in Ultralytics' own INT8 export.
            head = nncf.IgnoredScope(patterns=[r"^/model\.23/(?!cv|one2one).*"], validate=False)
            model = nncf.quantize(core.read_model(source), tiles, ignored_scope=head)
            ov.save_model(model, path)
    processor = ov.preprocess.PrePostProcessor(core.read_model(path))
    processor.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    processor.input().model().set_layout(ov.Layout("NCHW"))
    processor.input().preprocess().convert_element_type(ov.Type.f32).scale(255)
    settings = {"NUM_STREAMS": CORE_COUNT, "INFERENCE_NUM_THREADS": CORE_COUNT}
    model = core.compile_model(processor.build(), "CPU", settings)
    idle_requests = [model.create_infer_request() for _ in range(CORE_COUNT)]

    def infer_tile(tile):
        request = idle_requests.pop()
        rows = request.infer(cv2.cvtColor(tile, cv2.COLOR_BGR2RGB)[None], share_inputs=True)[0]
        idle_requests.append(request)
        return rows

    return build_tiled_detector(infer_tile, frame)


METHODS = {
    "SAHI's defaults": build_sahi_detector,
    "supervision's slicer": build_supervision_detector,
    "own tiles, onnxruntime": build_onnxruntime_detector,
    "own tiles, OpenVINO": build_openvino_detector,
    "own tiles, OpenVINO INT8": partial(build_openvino_detector, int8=True),
}


def time_methods(weights, frame, seconds):
    """Time each method. The untrained YOLO26n has no detections to merge, which favours it."""
    untrained = weights.with_name("yolo26n-untrained.pt")
    if not untrained.exists():
        import torch
        from ultralytics.nn.tasks import DetectionModel

        torch.save({"model": DetectionModel("yolo26n.yaml", nc=1), "train_args": {}}, untrained)
    for network, path in (("YOLO11n", weights), ("YOLO26n", untrained)):
        for method, prepare in METHODS.items():
            detect_frame, times = prepare(path, frame), []
            while len(times) < 2 or sum(times) < seconds:
                start_time = time.perf_counter()
                plant_count = len(detect_frame())
                times.append(time.perf_counter() - start_time)
            ms = 1e3 * statistics.median(times[1:])
            yield {"network": network, "method": method, "ms": round(ms, 1), "plants": plant_count}


def predict_boxes(weights, images):
    for result in YOLO(weights)(images, conf=0.001, iou=0.5, max_det=1000, stream=True, batch=1):
        boxes = result.boxes
        yield np.c_[boxes.xywh, boxes.conf, boxes.cls].tolist()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("time", "predict"))
    parser.add_argument("weights", type=Path)
    parser.add_argument("images", nargs="+")
    parser.add_argument("--seconds", type=float, default=4, help="duration per method")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    if args.job == "time":
        results = time_methods(args.weights, cv2.imread(args.images[0]), args.seconds)
    else:
        results = (boxes for image in args.images for boxes in predict_boxes(args.weights, image))
    args.out.write_text(json.dumps(list(results)))
