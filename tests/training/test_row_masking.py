import cv2
import numpy as np
import pytest

from standcount.edge.detection.detections import Detections
from standcount.edge.errors import StandcountError
from standcount.edge.images import read_image, write_image
from standcount.training.labels import read_dataset, write_yolo_labels
from standcount.training.labels.dataset import build_labels
from standcount.training.row_masking import find_row_mask, mask_rows
from standcount.training.row_masks import is_masked, select_visible_labels

SIDE_PX = 320


def render_field(angle_deg, seed=0, has_crop=True):
    rng = np.random.default_rng(seed)
    across, along = np.mgrid[-245:280:70, -240:240:16].reshape(2, -1)
    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    crop = np.column_stack([along * cos - across * sin, along * sin + across * cos]) + SIDE_PX / 2
    crop += rng.normal(0, 2, crop.shape)
    crop = crop[((crop > 6) & (crop < SIDE_PX - 6)).all(axis=1) & has_crop]
    xy = np.vstack([crop, rng.uniform(6, SIDE_PX - 6, (12, 2))])
    bgr = np.full((SIDE_PX, SIDE_PX, 3), (90, 115, 140), np.uint8)
    for centre in xy.astype(int).tolist():
        cv2.circle(bgr, centre, 5, (50, 150, 70), -1)
    return bgr, build_labels(np.hstack([xy, np.full_like(xy, 11)]), [0] * len(crop) + [1] * 12)


def write_dataset(root, fields, labelled=True):
    for name, (bgr, boxes) in fields.items():
        write_image(root / "images" / f"{name}.png", bgr)
        if labelled:
            write_yolo_labels(root / "labels" / f"{name}.txt", boxes, (SIDE_PX, SIDE_PX))
            (root / "classes.txt").write_text("maize\nweed\n")
    return root


@pytest.mark.parametrize("angle_deg", [0, 17, 45, 90, 128])
@pytest.mark.parametrize("from_colour", [False, True])
def test_find_mask_covers_rows_at_any_angle(angle_deg, from_colour):
    bgr, boxes = render_field(angle_deg)
    crop = boxes[boxes.class_id == 0]
    mask = find_row_mask(bgr, Detections.empty() if from_colour else crop)
    assert is_masked(mask, crop.xy).mean() >= 0.95
    assert mask.mean() <= 0.45


def test_find_mask_limits_area_of_tightly_cropped_plot():
    xy = np.array([(x, y) for x in range(10, 600, 20) for y in (25, 125)])
    crop = build_labels(np.hstack([xy, np.full_like(xy, 40)]), [0] * len(xy))
    mask = find_row_mask(np.zeros((150, 600, 3), np.uint8), crop)
    assert is_masked(mask, crop.xy).all()
    assert mask.mean() <= 0.45


def test_visible_labels_masks_hidden_boxes_and_crops_partial_ones():
    mask = np.zeros((100, 100), bool)
    mask[:, 40:60] = True
    kept = select_visible_labels(
        mask, build_labels([[58, 20, 20, 10], [64, 70, 20, 10], [9, 9, 4, 4]], [0, 1, 1])
    )
    assert kept.xyxy.tolist() == [[60, 65, 74, 75], [7, 7, 11, 11]]
    assert mask[15:25, 48:68].all()


def test_mask_rows_masks_default_fraction_with_matching_labels(tmp_path):
    fields = {f"train/{i}": render_field(20 * i, i, has_crop=i > 1) for i in range(10)}
    data = write_dataset(tmp_path / "in", {**fields, "val/v": render_field(5)})
    report = mask_rows(data, tmp_path / "out")
    assert (report["original"], report["masked"], report["val"]) == (3, 7, 1)
    written = read_dataset(tmp_path / "out")
    labels = Detections.concatenate([sample.boxes for sample in written.train])
    assert labels.by_class(written.classes) == report["after"]
    before, after = (
        counts["weed"] / counts["maize"] for counts in (report["before"], report["after"])
    )
    assert after > 3 * before
    for sample in written.train:
        black = ~read_image(sample.path).any(axis=2)
        assert black.any() == (sample.path.name in report["masked_images"])
        assert is_masked(black, sample.boxes.xy).sum() <= 1
    assert written.val[0].path.read_bytes() == (data / "images/val/v.png").read_bytes()


def test_mask_rows_writes_no_labels_for_unlabelled_images(tmp_path):
    data = write_dataset(
        tmp_path / "in", {"a/1": render_field(30), "b/1": render_field(60)}, labelled=False
    )
    (data / "flight.json").write_text("{}")
    (data / "broken.jpg").write_bytes(b"\xff")
    report = mask_rows(data, tmp_path / "out", masked_fraction=1)
    assert report["masked_images"] == ["1-2.png", "1.png"]
    assert "broken.jpg" in report["problems"][0]
    assert not (tmp_path / "out/labels").exists()


def test_mask_rows_refuses_non_empty_directory(tmp_path):
    data = write_dataset(tmp_path, {"a": render_field(0)})
    with pytest.raises(StandcountError, match="not empty"):
        mask_rows(data, data)
