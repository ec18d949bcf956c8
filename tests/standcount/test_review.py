import contextlib
import json
import sqlite3

import pytest

from standcount.cli import main
from standcount.edge.flightlog import LOG_NAME
from tests.review.fields import make_stand, write_stand_flight


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    return str(
        write_stand_flight(tmp_path_factory.mktemp("flights"), make_stand(size_m=(5.7, 8))).parent
    )


def test_json_flag_prints_summary(tmp_path, flight, capsys):
    assert main(["review", flight, "--out", str(tmp_path), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == json.loads((tmp_path / "summary.json").read_text())
    assert list(printed)[:5] == ["frames", "frames_dropped", "plants", "by_class", "area_m2"]


def test_missing_flight_fails_after_reviewing_others(tmp_path, flight, capsys):
    flags = ["--units", "US", "--seeding-rate", "133k/acre"]
    assert main(["review", flight, str(tmp_path / "lost"), "--out", str(tmp_path), *flags]) == 1
    text = capsys.readouterr().out
    assert text.startswith("Keep this stand.")
    assert "of 133,000 seeds/acre" in text
    assert "lost: there is no such file" in text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--spray", "0", "1", "2", "3", "--spray-unit", "L/ha"], "never guessed"),
        (["--seeding-rate", "130000"], "unit of area"),
        (["--keep-above", "20000/ha"], "under the replanting threshold"),
        (["--plots", "nowhere.kml"], "no such file"),
    ],
)
def test_invalid_flags_report_cause_and_write_no_result(tmp_path, flight, capsys, flags, cause):
    assert main(["review", flight, "--out", str(tmp_path), *flags]) == 1
    assert cause in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} <= {".standcount"}


def test_log_damage_is_reported_in_terminal_summary_and_page(tmp_path, capsys):
    flight_path = write_stand_flight(tmp_path, make_stand())
    log_path = flight_path / LOG_NAME
    with contextlib.closing(sqlite3.connect(log_path)) as database:
        (page_size,) = database.execute("PRAGMA page_size").fetchone()
    data = bytearray(log_path.read_bytes())
    offset = len(data) // page_size // 2 * page_size
    data[offset : offset + page_size] = bytes(page_size)
    log_path.write_bytes(data)
    main(["review", str(flight_path), "--out", str(tmp_path / "out")])
    warnings = json.loads((tmp_path / "out/summary.json").read_text())["warnings"]
    assert sum("log is damaged" in warning for warning in warnings) == 1
    assert not any("All that reached" in warning for warning in warnings)
    assert "log is damaged" in capsys.readouterr().out
    assert "log is damaged" in (tmp_path / "out/report.html").read_text("utf-8")
