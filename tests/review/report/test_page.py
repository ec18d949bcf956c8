"""The report in real Chromium, opened from disk."""

import dataclasses
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from standcount.edge.flightlog import FlightWriter
from standcount.edge.records import FlightHeader
from standcount.review.settings import ReviewSettings
from standcount.review.summary import review_flight
from standcount.review.units import Rates
from tests.review.fields import MARKUP_NAMES, SOYBEAN, make_stand, write_stand_flight
from tests.support.stand import (
    Patch,
    plan_footprints,
    simulate_records,
    write_flight,
    write_outlines,
)

OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
TABLET = {"width": 800, "height": 1100}
PLANTS_SHOWN = """() => document.getElementById('map').data
    .filter(trace => trace.name === 'plants').reduce((sum, trace) => sum + trace.x.length, 0)"""


@pytest.fixture(scope="module")
def open_report():
    """Yield a function that opens a report. Fail if a page logs an error or makes a request."""
    chromium = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    errors = []

    def open_report(output_directory):
        page = browser.new_page(viewport=TABLET, has_touch=True)
        page.set_default_timeout(120_000)
        page.on("pageerror", errors.append)
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on(
            "request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or errors.append(r)
        )
        page.goto((output_directory / "report.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield open_report
    assert not errors


@pytest.fixture(scope="module")
def report(tmp_path_factory, open_report):
    """Return the summary and page of a flight with every section, and markup in each name."""
    directory = tmp_path_factory.mktemp("report")
    stand = make_stand(size_m=(19, 24), thin_patches=[Patch(6, 8, 3, 0.9)])
    header = FlightHeader("daemon", (MARKUP_NAMES[1], f"weed {MARKUP_NAMES[2]}"), {}, None, {})
    writer = FlightWriter.create(directory, header)
    for record in simulate_records(stand, plan_footprints((0, 0, 19, 24))):
        name = f"{MARKUP_NAMES[1]}{record.index}"
        inferred_xyxy = [[0, 0, 1500, 100]] if record.index > 6 else None
        renamed = dataclasses.replace(record, name=name, inferred_xyxy=inferred_xyxy)
        writer.write_record(renamed, np.zeros((1000, 1500, 3), np.uint8))
        writer.write_note(
            "health", time=record.time, temperature_c=50 + record.index, frames_dropped=0
        )
    writer.write_note("warning", text=MARKUP_NAMES[1])
    writer.close()
    plots = {name: (4 * n, 0, 4 * n + 4, 6 + n) for n, name in enumerate(MARKUP_NAMES)}
    lines = ['"{}",{}'.format(name.replace('"', '""'), 700 + len(name)) for name in MARKUP_NAMES]
    (directory / "hand.csv").write_text("\n".join(["plot,count", *lines]), encoding="utf-8")
    settings = ReviewSettings(
        MARKUP_NAMES[2],
        units="us",
        crop="soybean",
        seeding_rate_per_ha=SOYBEAN.seeds_per_ha,
        plots=write_outlines(directory / "trial.geojson", SOYBEAN, plots),
        hand_counts=directory / "hand.csv",
        spray=Rates((0, 10, 15, 20), "gal/acre", 20),
    )
    return review_flight(writer.directory, directory / "out", settings), open_report(
        directory / "out"
    )


def test_recommendation_is_on_first_screen_in_selected_units(report):
    summary, page = report
    assert page.inner_text("main h2 >> nth=0") == summary["advice"]["headline"]
    assert f"{round(summary['stand']['plants_per_acre'], -2):,} plants/acre" in page.inner_text(
        ".metrics"
    )
    assert page.evaluate("document.getElementById('map').offsetTop") < TABLET["height"]
    assert page.evaluate("document.documentElement.scrollWidth") <= TABLET["width"]


def test_each_layer_draws_legend(report):
    _, page = report
    legends = {
        "replant": "marginal",
        "weeds": "10-20%",
        "gaps": "gap",
        "coverage": "seen",
        "density": "plants/acre",
    }
    for layer, phrase in legends.items():
        page.tap(f"[data-layer={layer}]")
        assert page.get_attribute(f"[data-layer={layer}]", "aria-pressed") == "true"
        assert phrase in page.inner_text("#legend")


def test_plants_appear_when_zoomed_in(report):
    summary, page = report
    page.tap("#fit")
    assert page.evaluate(PLANTS_SHOWN) == 0
    page.tap(".targets button >> nth=0")
    assert 0 < page.evaluate(PLANTS_SHOWN) < summary["plants"] / 4


def test_names_are_escaped(report):
    _, page = report
    page.tap("[data-plot='1']")
    assert MARKUP_NAMES[1] in page.text_content("#map")
    assert MARKUP_NAMES[1] in page.inner_text("#legend")
    assert page.inner_text("h1") == MARKUP_NAMES[2]
    assert page.locator("[data-plot]").all_inner_texts() == MARKUP_NAMES
    assert page.locator("img").count() == 0
    assert page.evaluate("window.ran") is None


def test_snapshot_boxes_can_be_hidden(report):
    _, page = report
    names = page.locator(".snapshots button").all_inner_texts()
    assert all(
        int(name[len(MARKUP_NAMES[1]) :]) <= 6 for name in names
    )  # the rest were not inferred
    boxes = page.locator(".snapshots path").first
    assert boxes.is_visible()
    page.uncheck("#boxes")
    assert boxes.is_hidden()


def test_health_section_shows_daemon_notes(report):
    _, page = report
    assert page.evaluate("document.getElementById('health-0').data[0].y")[:3] == [50, 51, 52]
    assert "Frames dropped\t0 throughout" in page.inner_text("main")


def test_report_prints_on_two_to_six_pages(report):
    _, page = report
    assert 2 <= page.pdf(format="A4").count(b"/Type /Page\n") <= 6


def test_spot_samples_are_marked_on_each_layer(tmp_path, stand, open_report):
    footprints = [(x, y, x + 2, y + 2) for x in (0, 9) for y in (0, 7, 14)]
    review_flight(write_stand_flight(tmp_path, stand, footprints), tmp_path / "out")
    page = open_report(tmp_path / "out")
    assert "in 6 samples" in page.inner_text(".recommendation")
    for layer in ("density", "replant", "weeds"):
        page.tap(f"[data-layer={layer}]")
        assert page.evaluate("document.getElementById('map').data.at(-1).marker.color.length") == 6


def test_flight_without_coverage_shows_track(tmp_path, open_report):
    records = simulate_records(
        make_stand(emergence=0, weeds_per_m2=0), plan_footprints((0, 0, 11, 16))
    )
    uncounted = [
        dataclasses.replace(item, status="blurred", coverage=[], area_m2=0) for item in records
    ]
    review_flight(write_flight(tmp_path, uncounted), tmp_path / "out")
    page = open_report(tmp_path / "out")
    assert "not a count of zero" in page.inner_text(".recommendation")
    assert page.evaluate("document.getElementById('map').data[0].x.length") == len(uncounted)
