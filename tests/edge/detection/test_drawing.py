import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.detection.drawing import annotate_image, draw_detections, get_class_colours

CLASSES = ("soybean", "maize", "weed")
DETECTIONS = Detections(
    np.array([[20, 30, 10, 12], [70, 40, 8, 8]], np.float32),
    np.ones(2, np.float32),
    np.array([0, 2], np.int32),
)


def test_draw_detections_outlines_boxes_in_class_colour_on_copy():
    soil = np.full((80, 100, 3), 60, np.uint8)
    drawn = draw_detections(soil, DETECTIONS, CLASSES)
    colours = get_class_colours(CLASSES)
    assert len(set(colours)) == 3
    assert tuple(drawn[24, 15]) == colours[0]
    assert tuple(drawn[44, 74]) == colours[2]
    assert (drawn[26:35, 17:24] == 60).all()
    assert (soil == 60).all()


def test_caption_is_appended_below_image():
    soil = np.full((80, 300, 3), 60, np.uint8)
    image = annotate_image(soil, Detections.empty(), CLASSES, "Not counted")
    assert (image[:80] == soil).all()
    assert image[80:].max() > 200
