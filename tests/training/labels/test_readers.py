import contextlib
import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from standcount.edge.errors import StandcountError
from standcount.edge.images import write_image
from standcount.training.labels import IGNORE, read_dataset, write_yolo_labels
from standcount.training.labels.dataset import MAX_LABELS, build_labels
from standcount.training.labels.yolo import write_data_yaml

BOXES = [[50, 25, 20, 10], [150, 75, 40, 30]]
NAMES = ("maize", "weed")
YOLO = "0 0.25 0.25 0.1 0.1\n1 0.75 0.75 0.2 0.3\n"
VOC = "<annotation><size><width>200</width><height>100</height></size>{}</annotation>".format(
    "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x - w / 2}</xmin><ymin>{y - h / 2}</ymin>"
        f"<xmax>{x + w / 2}</xmax><ymax>{y + h / 2}</ymax></bndbox></object>"
        for name, (x, y, w, h) in zip(NAMES, BOXES)
    )
)
COCO = {
    "images": [{"id": 7, "file_name": "C:\\farm\\a.png", "width": 200, "height": 100}],
    "categories": [{"id": 3, "name": "maize"}, {"id": 9, "name": "weed"}],
    "annotations": [
        {
            "id": class_id,
            "image_id": 7,
            "category_id": class_id,
            "bbox": [x - w / 2, y - h / 2, w, h],
        }
        for class_id, (x, y, w, h) in zip((3, 9), BOXES)
    ],
}
CVAT = '<annotations><image name="a.png">{}</image></annotations>'.format(
    '<box label="maize" xtl="40" ytl="20" xbr="60" ybr="30"/>'
    '<polygon label="weed" points="130,60;170,60;150,90"/>'
)
DATA_YAML = "train: ../images\nnames: [maize, weed]\n"
LAYOUTS = {
    "yolo": {"data.yaml": DATA_YAML, "labels/a.txt": YOLO},
    "labelimg": {"images/classes.txt": "maize\nweed\n", "images/a.txt": YOLO},
    "voc": {"Annotations/a.xml": VOC},
    "cvat": {"annotations.xml": CVAT},
    "coco": {"annotations/instances_default.json": json.dumps(COCO)},
}


def write_and_read(root, files):
    write_image(root / "images/a.png", np.zeros((100, 200, 3), np.uint8))
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(text.encode("utf-8", "replace"))
    return read_dataset(root)


def assert_expected_labels(dataset):
    (sample,) = dataset.train
    assert dataset.classes == NAMES and sample.boxes.class_id.tolist() == [0, 1]
    np.testing.assert_allclose(sample.boxes.xywh, BOXES, atol=1e-3)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_read_dataset_returns_same_boxes_for_every_format(tmp_path, layout):
    assert_expected_labels(write_and_read(tmp_path, LAYOUTS[layout]))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + YOLO.replace("\n", "\r\n\r\n"),
        YOLO.replace(" ", "\t"),
        YOLO.replace(" ", ","),
        YOLO.replace(" ", ";").replace(".", ","),
        YOLO.replace("\n", " 0.93\n"),
        "0 .2 .2 .3 .2 .25 .3\n1 0.75 0.75 0.2 0.3",
    ],
)
def test_yolo_reader_accepts_separator_variants(tmp_path, text):
    assert_expected_labels(write_and_read(tmp_path, {**LAYOUTS["yolo"], "labels/a.txt": text}))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0.5 0.5 0.1", "4 values"),
        ("2 0.5 0.5 0.1 0.1", "class 2"),
        ("0 50 25 20 10", "outside the image"),
        ("0 nan 0.5 0.1 0.1", "outside the image"),
        ("0 0.5 0.5 0 0.1", "empty"),
        ("maize 0.5 0.5 0.1 0.1", "not numbers"),
    ],
)
def test_yolo_reader_reports_bad_line_and_keeps_other_images(tmp_path, line, cause):
    write_image(tmp_path / "images/b.png", np.zeros((100, 200, 3), np.uint8))
    dataset = write_and_read(tmp_path, {**LAYOUTS["yolo"], "labels/b.txt": YOLO + line})
    assert_expected_labels(dataset)
    assert "b.txt, line 3" in dataset.problems[0] and cause in dataset.problems[0]


def test_yolo_reader_refuses_too_many_labels(tmp_path, caplog):
    with pytest.raises(StandcountError):
        write_and_read(tmp_path, {**LAYOUTS["yolo"], "labels/a.txt": YOLO * (MAX_LABELS // 2 + 1)})
    assert "past the limit" in caplog.text


def test_voc_reader_refuses_labels_of_rotated_image(tmp_path, caplog):
    with pytest.raises(StandcountError):
        write_and_read(
            tmp_path, {"a.xml": VOC.replace(">200<", ">100<").replace("<height>100", "<height>200")}
        )
    assert "EXIF" in caplog.text


def test_yolo_reader_reports_overlong_path(tmp_path):
    with pytest.raises(StandcountError, match="does not exist"):
        write_and_read(tmp_path, {"data.yaml": DATA_YAML.replace("images", "x" * 400)})


def test_coco_reader_marks_crowd_as_ignored(tmp_path):
    crowded = {**COCO, "annotations": [{**COCO["annotations"][0], "iscrowd": 1}]}
    assert write_and_read(tmp_path, {"a.json": json.dumps(crowded)}).train[0].boxes.class_id == [
        IGNORE
    ]


@pytest.mark.parametrize("names", ["\n  0: maize\n  1:\n", "[maize, ' ']", "[maize, null]"])
def test_yolo_reader_refuses_empty_class_name(tmp_path, names):
    with pytest.raises(StandcountError, match=r"data\.yaml: class 1 has an empty name"):
        write_and_read(tmp_path, {"data.yaml": f"train: images\nnames: {names}"})


def test_write_data_yaml_round_trips_class_names(tmp_path):
    classes = ("no", 'maïs: "a" #1', "🌱", "007")
    write_data_yaml(tmp_path / "data.yaml", {"train": "images"}, classes)
    assert write_and_read(tmp_path, {"labels/a.txt": YOLO}).classes == classes


def test_write_yolo_round_trips(tmp_path):
    write_yolo_labels(tmp_path / "labels/a.txt", build_labels(BOXES, [0, 1]), (200, 100))
    assert_expected_labels(write_and_read(tmp_path, {"data.yaml": DATA_YAML}))


FRAGMENTS = (
    st.sampled_from([*'0-,;:"<>[]{}\n\0 &*!', "1e999", "null", "NaN", "9" * 400]) | st.text()
)


@pytest.mark.parametrize(("layout", "name"), [(k, name) for k, v in LAYOUTS.items() for name in v])
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), FRAGMENTS), min_size=1, max_size=3))
def test_corrupt_labels_give_valid_boxes_or_standcount_error(tmp_path, layout, name, edits):
    text = LAYOUTS[layout][name]
    for fraction, length, fragment in edits:
        index = int(fraction * len(text))
        text = text[:index] + fragment + text[index + length :]
    with contextlib.suppress(StandcountError):
        for sample in write_and_read(tmp_path, {**LAYOUTS[layout], name: text}).train:
            assert np.isfinite(sample.boxes.xywh).all() and (sample.boxes.xywh[:, 2:] > 0).all()
