import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from standcount.edge import tables
from standcount.edge.errors import StandcountError
from standcount.edge.tables import escape_formula, read_table


@pytest.fixture(scope="module")
def parse_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def write_and_read(text, **options):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, ("plot", "count"), **options)

    return write_and_read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("plot,count\na,1.234\n", [1.234]),
        ("plot;count\na;1,234\nb;2,5\n", [1.234, 2.5]),
        ("plot;count\na;1.234\nb;2,5\n", [1234, 2.5]),
        ('plot,count\na,"1,234"\nb,2.5\n', [1234, 2.5]),
        ("plot\tcount\na\t12 345,5\nb\t−1e3\n", [12345.5, -1000]),
        ("sep=;\nPlot ;Count\n# none yet\na; +.5\n;\n", [0.5]),
    ],
)
def test_number_parsing_infers_decimal_mark(parse_table, text, expected):
    assert [row.parse_number("count") for row in parse_table(text)] == expected


def test_integer_parsing_treats_marks_as_thousands_separators(parse_table):
    first, second, third = parse_table("plot;count\na;1.234\nb;1,234\nc;1,5\n")
    assert (first.parse_integer("count"), second.parse_integer("count")) == (1234, 1234)
    with pytest.raises(StandcountError, match="line 4: count is '1,5', not a whole number"):
        third.parse_integer("count")


def test_read_table_accepts_aliases_and_optional_columns(parse_table):
    (row,) = parse_table(
        "Plot ID,COUNT\n007,3\n", optional=("note",), aliases={"plot": ["plot_id"]}
    )
    assert (row["plot"], row["note"]) == ("007", "")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("plot;count\na;1,234\n", "line 2: .*decimal or thousands"),
        ("plot,count\na,nan\n", "not a number"),
        ("plot,count\na,1e999\n", "not a number"),
        ("plot,count\na,1,5\n", "line 2: the row has 3 cells under 2 headings"),
        ("plot,count,Count\n", "two columns for count"),
        ('plot,count\n"a,1\nb,2\nc,3\n', "line 2: .*quote"),
        ("plot,count\n".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_read_table_reports_ambiguous_or_invalid_input(parse_table, text, cause):
    with pytest.raises(StandcountError, match=cause):
        [row.parse_number("count") for row in parse_table(text)]


def test_read_table_rejects_oversized_file(parse_table, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 20)
    with pytest.raises(StandcountError, match="past the limit"):
        parse_table("plot,count\n" + "a,1\n" * 5)


@settings(max_examples=200)
@given(st.sampled_from(",;\t"), st.text("01٣²9.,;\t \"'\r\n\0#e-+a", max_size=30))
def test_arbitrary_text_parses_or_raises_standcount_error(parse_table, separator, body):
    with contextlib.suppress(StandcountError):
        for row in parse_table(f"plot{separator}count\na{separator}{body}"):
            assert abs(row.parse_number("count")) < float("inf")
            assert isinstance(row.parse_integer("count"), int)


def test_cell_escaping_disables_formulas():
    assert [escape_formula(cell) for cell in ("=1+1", "@a", "-1.jpg", "a=1")] == [
        "'=1+1",
        "'@a",
        "'-1.jpg",
        "a=1",
    ]
