import contextlib

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from standcount.edge.errors import StandcountError
from standcount.review.agronomy.hand_counts import DroneCounts, fit_counts, read_hand_counts
from tests.review.fields import SOYBEAN, analyse_paths
from tests.support.stand import write_outlines

PLOTS = {f"0{n + 1}": (0, 3 * n, 3.8 + 0.76 * n, 3 * n + 3) for n in range(5)}
CLEAN_CSV = "plot,count\n01,300\n02,410\n03,1480\n"


@pytest.fixture(scope="module")
def plots(tmp_path_factory):
    return write_outlines(tmp_path_factory.mktemp("plots") / "plots.geojson", SOYBEAN, PLOTS)


@pytest.fixture(scope="module")
def compare(stand_flight, plots):
    analysis = analyse_paths(stand_flight, plots=plots)

    counts = DroneCounts(analysis.field, analysis.field, analysis.plots, 0.38, None)

    def compare(content):
        """Read `content`, which is CSV text or a path."""
        file = content
        if isinstance(content, str):
            file = plots.with_name("hand.csv")
            file.write_text(content, encoding="utf-8", newline="")
        return read_hand_counts(file, counts).to_dict()

    return compare


def format_lat_lon(x, y):
    return "{:.8f},{:.8f}".format(*SOYBEAN.convert_to_lat_lon(np.array([[x, y]]))[0])


def test_fit_counts_recovers_exact_line():
    fit = fit_counts(np.array([10.0, 20, 30]), np.array([11.0, 20, 29]))
    assert (fit["slope"], fit["intercept"], fit["r2"], fit["bias"]) == (0.9, 2, 1, 0)


def test_fit_counts_omits_regression_for_two_pairs():
    fit = fit_counts(np.array([10.0, 20]), np.array([11.0, 22]))
    assert (fit["slope"], fit["r2"], fit["bias"]) == (None, None, 0.1)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffplot;count\r\n01;300\r\n02;410\r\n03;1.480\r\n",
        "Counts, 28 May\n\nPlot ID;Hand count;Notes\n01;300,0;\n;;\n02;410,0;wet\n03;1480,0;\n",
        'COUNT,PLOT\n300,1\n410,2\n"1,480",3\n\n',
        "plot\tplants\n 01 \t300\n02\t410\n03\t1 480\n",
    ],
)
def test_csv_variants_match_clean_file(compare, text):
    assert {**compare(text), "pairs": None} == {**compare(CLEAN_CSV), "pairs": None}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("plot,number\n01,3\n", "no line names the columns count"),
        ("plot,count\n01,many\n", "line 2: count is 'many'"),
        ("plot,count\n01,-3\n", "must be >= 0, got -3"),
        ("row length,count\n17.5,3\n", "not a length with a unit"),
        ("count\n30\n", "area_m2 are all missing"),
        ("plot,count\n99,3\n", "no plot is named 99"),
        ("lat,lon,radius_m,count\n141,3,1,5\n", "out of range: 141, 3"),
    ],
)
def test_invalid_csv_is_refused_with_cause(compare, text, cause):
    with pytest.raises(StandcountError, match=cause):
        compare(text)


def test_missing_count_is_skipped(compare):
    result = compare(CLEAN_CSV + "04,NA\n")
    assert (result["n"], result["left_out"]) == (3, ["line 5: count is missing"])


def test_counts_match_by_circle_row_length_and_image(compare, stand):
    result = compare(
        "image,lat,lon,radius_m,row length (ft),count\n"
        f",{format_lat_lon(5, 5)},1.5,,200\n,{format_lat_lon(5, 8)},,17.5,60\n00000.JPG,,,,,600\n"
        f",{format_lat_lon(11, 5)},1.5,,200\n"
    )
    circle, row, image = (pair["drone"] for pair in result["pairs"])
    assert circle == pytest.approx((np.hypot(*(stand.crops - 5).T) <= 1.5).sum(), abs=3)
    assert row == pytest.approx(17.5 * 0.3048 * len(stand.crops) / (30 * 16), rel=0.05)
    assert image == (stand.crops < (5.7, 4)).all(axis=1).sum()
    assert result["left_out"] == ["line 5: only 67% of the circle was seen in the field"]


@pytest.mark.parametrize(
    "text",
    [
        "Row length,Count\n17' 5\",60\nTotal,60\n",
        'Length (ft),Plants\n"17\' 5""",60\n',
        "row_length_m;count\n5,31;60\n",
        "name,row_length,count\n01,17 ft 5 in,60\n",
        "area_m2,count\n2.017,60\n",
    ],
)
def test_count_without_position_is_compared_with_mean(compare, stand, text):
    (pair,) = compare(text)["pairs"]
    assert pair["drone"] == pytest.approx(5.31 * len(stand.crops) / (30 * 16), rel=0.04)


def test_missing_length_does_not_mean_whole_plot(compare):
    result = compare("plot,row_length_m,count\n01,5,60\n02,,58\n")
    assert result["left_out"] == ["line 3: the length or area that was counted is missing"]


def test_workbook_matches_csv(compare, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Counts")
    for row in (
        ["28 May"],
        [],
        ["Plot", "Count", "Area m2"],
        [1, 300, 1.234],
        [2, 410.0, 2],
        [3, "9", 3],
    ):
        sheet.append(row)
    book.save(tmp_path / "hand.xlsx")
    expected = compare("plot,count,area_m2\n1,300,1.234\n2,410,2\n3,9,3\n")
    assert compare(tmp_path / "hand.xlsx") == expected
    book.copy_worksheet(sheet)
    book.save(tmp_path / "hand.xlsx")
    with pytest.raises(StandcountError, match="the sheets Counts, Counts Copy"):
        compare(tmp_path / "hand.xlsx")
    (tmp_path / "hand.xlsx").write_text(CLEAN_CSV)
    with pytest.raises(StandcountError, match="workbook cannot be read"):
        compare(tmp_path / "hand.xlsx")


CELLS = st.sampled_from(
    ["", "0", "01", "-1", "41", "-93.5", "1e9", "1e300", "nan", "x", "0,5", '"']
)


@settings(max_examples=60)
@given(st.lists(st.lists(CELLS, min_size=6, max_size=6), max_size=4))
def test_arbitrary_cells_give_result_or_standcount_error(compare, lines):
    text = "\n".join(["plot;lat;lon;radius_m;row_length_m;count", *map(";".join, lines)])
    with contextlib.suppress(StandcountError):
        result = compare(text)
        assert result["n"] + len(result["left_out"]) <= len(lines)
        assert np.isfinite(result["rmse"])
