import json

import pytest

from standcount.demo import format_result, run_demo
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.errors import StandcountError
from standcount.simulation.flight import FlightPlan


def test_demo_counts_field_reports_to_ground_station_and_writes_report(tmp_path):
    plan = FlightPlan(size_wh=(640, 480), length_m=3.0, passes=1, speed_m_s=1.0)
    (tmp_path / "camera.yaml").write_text("user")
    result = run_demo(tmp_path, DetectorSettings(backend="onnxruntime", threads=1), plan)
    truth = result["truth"]
    density = result["plants"] / result["area_m2"]  # a busy computer may drop frames
    assert density == pytest.approx(truth["plants"] / truth["area_m2"], rel=0.15)
    assert result["ground_station"]["plants"] == result["plants"]
    assert result["ground_station"]["geotags"] > 0
    assert f"{truth['plants']:,}" in format_result(result)
    assert json.loads((tmp_path / "summary.json").read_text())["frames"] == result["frames"]
    assert (tmp_path / "report.html").is_file()
    assert (tmp_path / "camera.yaml").read_text() == "user"


def test_demo_refuses_foreign_report_before_flying(tmp_path):
    (tmp_path / "report.html").write_text("user")
    with pytest.raises(StandcountError, match=r"report\.html: this path exists"):
        run_demo(tmp_path, DetectorSettings())
    assert {path.name for path in tmp_path.iterdir()} == {"report.html", ".standcount"}
    assert (tmp_path / "report.html").read_text() == "user"
