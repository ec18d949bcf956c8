import re
from pathlib import Path

import pytest

from standcount.edge.images import write_image
from standcount.simulation.field import render_field
from standcount.simulation.flight import FlightPlan, SimulatedFlight
from standcount.training.labels import write_yolo_labels
from tests.support.recording import write_recording
from tests.support.row_scenes import RowScene

CONFIG = """
camera.source = "recording/frames.csv"
link.mavlink = "recording/flight.tlog"
lens.file = "recording/camera.yaml"
"""


def check_examples(page):
    """Run the Python examples of `page` in the working directory, and check their results."""
    field = render_field(400, 400, weeds_per_m2=0)
    for directory in ("photos", "labelled"):
        write_image(Path(directory, "field.jpg"), field.bgr)
    write_yolo_labels(Path("labelled/field.txt"), field.plants, (400, 400))
    Path("labelled/classes.txt").write_text("soybean")
    write_image(Path("ahead.jpg"), RowScene().render()[0])
    write_recording(SimulatedFlight(FlightPlan(length_m=3.0, passes=1)), Path("recording"))
    Path("standcount.toml").write_text(CONFIG)
    variables = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, variables)
    assert len(variables["plants"]) == pytest.approx(len(field.plants), rel=0.1)
    assert variables["result"].plants == len(variables["plants"])
    assert variables["summary"]["plants"] == pytest.approx(variables["totals"]["plants"], rel=0.02)
    assert variables["guidance"].line is not None
    assert Path("my-model/model.onnx").is_file()
