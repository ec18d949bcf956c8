"""Point tables, CVAT exports, YOLO tasks, and label files whose names do not match."""

import json
import unicodedata

import cv2
import numpy as np
import pytest

from standcount.edge.errors import StandcountError
from standcount.edge.images import write_image
from standcount.training.labels import read_dataset
from tests.training.labels.test_readers import (
    COCO,
    DATA_YAML,
    LAYOUTS,
    YOLO,
    assert_expected_labels,
    write_and_read,
)

POINTS = [(x, y) for x in (40, 100, 160) for y in (25, 75)]


def write_plants(path, diameter_px=20, plant_bgr=(50, 150, 70)):
    bgr = np.random.default_rng(0).normal((90, 110, 130), 6, (100, 200, 3)).astype(np.uint8)
    for point in POINTS:
        cv2.circle(bgr, point, diameter_px // 2, plant_bgr, -1)
    write_image(path, bgr)


def write_points(directory, *extra_rows, header="image,x,y"):
    rows = [header, *(f"photos\\a.png,{x},{y}" for x, y in POINTS), *extra_rows]
    (directory / "points.csv").write_text("\n".join(rows))
    return directory / "points.csv"


@pytest.mark.parametrize("diameter_px", [10, 20, 44])
def test_points_get_size_of_plants(tmp_path, diameter_px):
    write_plants(tmp_path / "photos/a.png", diameter_px)
    dataset = read_dataset(write_points(tmp_path))
    size_px = dataset.synthetic_sizes_px["crop"]
    assert size_px == pytest.approx(diameter_px, rel=0.2)
    np.testing.assert_allclose(
        dataset.train[0].boxes.xywh, [(*p, size_px, size_px) for p in POINTS]
    )


def test_points_on_plants_that_are_not_green_get_size_from_spacing(tmp_path):
    write_plants(tmp_path / "photos/a.png", plant_bgr=(90, 110, 130))
    assert read_dataset(write_points(tmp_path)).synthetic_sizes_px == {"crop": pytest.approx(35)}


def test_points_table_has_classes_bare_images_and_second_spellings(tmp_path):
    for name in "abc":
        write_plants(tmp_path / f"photos/{name}.png")
    rows = "./photos/a.png,70,50,Weed", "A.PNG,40,25,", "A.PNG,70,80,ｗｅｅｄ.", "photos/b.png,,"
    dataset = read_dataset(write_points(tmp_path, *rows, header="Filename,X,Y,Class").parent)
    assert dataset.classes == ("crop", "Weed") and not dataset.problems
    assert [sample.boxes.class_id.tolist() for sample in dataset.train] == [[0] * 6 + [1, 1], []]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("photos/b.png,300,5", "line 8: (300, 5) lies outside"),
        ("photos/b.png,30,", "line 8: y is ''"),
        ("photos/b.png,0.5,0.25", "fractions"),
        ("photos/c.png,30,5", "c.png is missing"),
    ],
)
def test_image_with_bad_point_is_left_out(tmp_path, row, cause):
    for name in "ab":
        write_plants(tmp_path / f"photos/{name}.png")
    dataset = read_dataset(write_points(tmp_path, row))
    assert len(dataset.train) == 1 and cause in dataset.problems[0]


def test_point_without_image_is_refused(tmp_path):
    with pytest.raises(StandcountError, match="line 8: image is empty"):
        read_dataset(write_points(tmp_path, ",30,5"))


def format_cvat(shapes):
    image = f'<image name="images/a.png" width="200" height="100">{shapes}</image>'
    return {"annotations.xml": f'<?xml version="1.0"?><annotations><meta/>{image}</annotations>'}


@pytest.mark.parametrize(
    "shape",
    [
        '<box label="maize" xtl="40" ytl="20" xbr="60" ybr="30"/><tag label="dry"/>',
        '<box label="maize" xtl="45" ytl="15" xbr="55" ybr="35" rotation="90"/>',
        '<ellipse label="maize" cx="50" cy="25" rx="10" ry="5"/>',
        '<polygon label="maize" points="40,20;60,20;50,30"/>',
        '<mask label="maize" rle="0, 200" left="40" top="20" width="20" height="10"/>',
    ],
)
def test_cvat_shapes_give_same_boxes(tmp_path, shape):
    weed = '<box label="weed" xtl="130" ytl="60" xbr="170" ybr="90"/>'
    dataset = write_and_read(tmp_path, format_cvat(shape + weed))
    assert_expected_labels(dataset)
    assert not dataset.synthetic_sizes_px


def test_each_cvat_point_is_one_plant(tmp_path):
    dataset = write_and_read(tmp_path, format_cvat('<points label="maize" points="9,8;49,8"/>'))
    np.testing.assert_allclose(dataset.train[0].boxes.xywh, [(9, 8, 28, 28), (49, 8, 28, 28)])


def test_cvat_image_with_unsupported_shape_is_not_background(tmp_path, caplog):
    with pytest.raises(StandcountError):
        write_and_read(tmp_path, format_cvat('<polyline label="maize" points="9,8;49,8"/>'))
    assert "<polyline>" in caplog.text


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("0 .25 .25 .1 .1 .25 .25 2", ""),
        ("0 .25 .25 .1 .1 .25 .25 2 0 0 0", ""),
        ("0 .25 .25 .1 .1 .25 .25 .22 .27", "kpt_shape: [2, 2]"),
        ("0 .25 .2 .3 .25 .25 .3 .2 .25", ""),  # an oriented box
        ("0 .2 .2 .3 .2 .25 .3 0.91", ""),  # a polygon and its score
    ],
)
def test_every_yolo_task_gives_same_box(tmp_path, line, options):
    files = {"data.yaml": DATA_YAML + options, "labels/a.txt": f"{line}\n{YOLO.splitlines()[1]}"}
    assert_expected_labels(write_and_read(tmp_path, files))


@pytest.mark.parametrize(
    "name", ["c%C3%B4te%201", "CÔTE 1", "côte 1.png", unicodedata.normalize("NFD", "côte 1")]
)
def test_label_file_matches_image_in_other_spelling(tmp_path, name):
    write_plants(tmp_path / "images/côte 1.png")
    dataset = write_and_read(tmp_path, {"data.yaml": DATA_YAML, f"labels/{name}.txt": YOLO})
    assert [len(sample.boxes) for sample in dataset.train] == [0, 2] and not dataset.problems


@pytest.mark.parametrize("name", ["b (1).txt", "train/b.txt"])
def test_image_is_not_background_while_label_file_is_unmatched(tmp_path, name):
    write_plants(tmp_path / "images/b.png")
    dataset = write_and_read(tmp_path, {**LAYOUTS["yolo"], f"labels/{name}": YOLO})
    assert_expected_labels(dataset)
    assert "b.png" in dataset.problems[0] and name in dataset.problems[0]


def test_coco_image_id_matches_as_text_or_number(tmp_path):
    document = {**COCO, "images": [{**COCO["images"][0], "id": "7"}]}
    assert_expected_labels(write_and_read(tmp_path, {"a.json": json.dumps(document)}))


def test_coco_keypoint_without_box_is_point(tmp_path):
    annotation = {"image_id": 7, "category_id": 3, "keypoints": [50, 25, 2]}
    dataset = write_and_read(
        tmp_path, {"a.json": json.dumps({**COCO, "annotations": [annotation]})}
    )
    assert dataset.train[0].boxes.xywh.tolist() == [[50, 25, 25, 25]]
