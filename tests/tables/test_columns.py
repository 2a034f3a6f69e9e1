"""Columns by name, dates, and the files that loggers and pandas write."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pinnwright as pw
from pinnwright.tables import Request, read_sheet

POINTS, WHOLE = Request.at("", "xy", "u"), Request("")
LOG = Request.of("", ["Date", "Air"], "hours")


@pytest.fixture
def read(tmp_path):
    def values(text, request):
        (tmp_path / "data.csv").write_text(text, encoding="utf-8")
        return read_sheet(tmp_path / "data.csv", request).values.tolist()

    return values


@pytest.mark.parametrize(
    "text",
    [
        "id,x,y\nP1,0.5,1\n#2,2,3\n",
        "id,x,y\n1,0.5,1\n#2,9,9\n3,2,3\n",
        "id,when,x,y,note\n,,m,m,\n1A,2024-01-02,0.5,1,\n2B,NaN,2,3,see #3, and more\n",
        'note,y,x\n"two\nlines",1,0.5\n,3,2\n',
        "Datum;x;y\n01.02.2024;0,5;1\n02.02.2024;2;3\n",
        "x,y,depth\n0.5,1,7\n2,3,\n",
        "# id,x,y\n-,mm,mm\nA,0.5,1\nB,2,3\n",
        "x\t\ty\tz\n0.5\t1\t9\n2\t\t3\t9\n",
    ],
)
def test_unused_columns_may_hold_anything(read, text):
    assert read(text, POINTS) == [[0.5, 1], [2, 3]]


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-02-12 23:00", "2024-02-13 01:30"),
        ("12.02.2024 23:00", "13.02.2024 01:30"),
        ("12/02/2024 23:00", "13/02/2024 01:30"),
        ("2/12/24 11:00 PM", "2/13/24 1:30 AM"),
        ("12 Feb 2024 23:00", "13 Feb 2024 01:30"),
        ("2024-03-31T01:00+01:00", "2024-03-31T04:30+02:00"),
        ("10:00:00", "12:30:00"),
    ],
)
def test_dates_count_from_the_first_row(read, dates):
    assert read("Site,Date,Air (°C)\nA,{},1.5\nA,{},2\n".format(*dates), LOG) == [[0, 1.5], [2.5, 2]]


@pytest.mark.parametrize("wanted", [POINTS, WHOLE])
@pytest.mark.parametrize(
    "text",
    [
        'x,y,note\n0.5,1,"see\n7,8,b\nbelow"\n2,3,fine\n',
        'x,y,note\n0.5,1,"' + "and so on\n" * 25 + '"\n2,3,fine\n',
        '"x\n(m)","y\n(m)"\n0.5,1\n2,3\n',
        'id,x,y\n#B2,0.5,1\n"%RH, top",2,3\n',
        "id,x,y\nA,0.5,1\n#A,7,8\n# B,7,8\nC,2,3\n#Total,2.5,4\n",
        'x,y\n0.5,1\n# cut with a,"5 inch saw\n2,3\n',
    ],
)
def test_quoted_cells_and_labels_neither_add_a_row_nor_remove_one(read, text, wanted):
    assert read(text, wanted) == [[0.5, 1], [2, 3]]


def test_a_row_that_may_be_a_comment_gets_a_note(tmp_path):
    (tmp_path / "data.csv").write_text("id,x,y\nA,0,1\n#B,2,3\n% C,4,5\n")
    taken, skipped = read_sheet(tmp_path / "data.csv", POINTS).notes
    assert "Line 3" in taken and "read as a row" in taken and "Line 4" in skipped and "skipped" in skipped


@pytest.mark.parametrize(("label", "encoding"), [("žluťoučký kůň", "cp1250"), ("温度、ポンプ", "shift_jis")])
@pytest.mark.parametrize("wanted", [POINTS, WHOLE])
def test_text_in_any_code_page_may_stand_beside_the_numbers(tmp_path, caplog, label, encoding, wanted):
    (tmp_path / "data.csv").write_text(f"{label},x,y\n{label},0.5,1\n", encoding=encoding)
    assert read_sheet(tmp_path / "data.csv", wanted).values.tolist() == [[0.5, 1]] and not caplog.records


@pytest.mark.parametrize("header", ["x,time,T", "x,Time (s),T", "X,TIME,T", "x,t,T", "x,t,time"])
def test_the_time_is_not_the_temperature(read, header):
    assert read(f"{header}\n1,2,3\n", Request.at("", "xt", "T")) == [[1, 2]]
    assert read(f"{header}\n1,2,3\n", Request.at("", "xt", "u", "")) == [[1, 2, 3]]


def test_a_gap_is_skipped_with_a_note_and_a_saved_solution_keeps_the_table(tmp_path):
    name = "Bob’s run – 10×10.csv"
    (tmp_path / name).write_text("Day,Time,Air\n2024-01-01,23:00,1\n2024-01-02,00:00,\n2024-01-02,01:00,3\n")
    let = {"air": f"table('{name}', 'Day+Time', 'Air', time_unit='hours')"}
    solution = pw.solve(pw.Problem("u_xx = 0", "box(x=[0, 2])", "u = air(x)", let=let, folder=tmp_path))
    solution.save(tmp_path / "u.npz")
    assert "line 3" in solution.report.notes[0]
    assert pw.load(tmp_path / "u.npz").ask("air(1) + u(1)").value == pytest.approx(4)


@pytest.mark.parametrize("header", [",0", "t,0", ",T", "NACA 2412"])
def test_headers_that_hold_numbers(read, header):
    delimiter = " " if " " in header else ","
    assert read(f"{header}\n0.0,1.5\n1.0,2.5\n".replace(",", delimiter), WHOLE) == [[0, 1.5], [1, 2.5]]


@pytest.mark.parametrize(
    ("text", "wanted", "cause"),
    [
        ("id,x,y\nP1,0.5,1\nTotal,0.5,1\n", POINTS, "line 3.*total"),
        ("id,x,y\nP1,0.5,\nP2,0.5,1\n", POINTS, "line 2.*missing"),
        ("id,x,y\nP1,0,5,1,5\n", POINTS, "line 2.*decimal commas"),
        ("x,Zeit,T\n1,2,3\n", Request.at("", "xt", "T"), "no column named `t`"),
        ('x,y,note\n0,1,"open\n2,3,b\n', POINTS, "line 2.*quotation mark"),
        ('x,y,note\n0,1,"open\n2,3,"b"\n', WHOLE, "line 2.*quotation mark"),
        ('x,y,note\n0,1,dry\n2,3,"\n4,5,"\n', POINTS, "line 3.*quotation mark"),
        ("t,g\n" + "0,1x\n" * 2000, WHOLE, "line 2:.*1x"),
        ("Datum;x;g\n01.02.2024;0,5;3\n", WHOLE, "line 2.*is a date"),
        ("Date,Air\n01/02/2024,1\n02/02/2024,2\n", LOG, "ambiguous"),
        ("Date,Air\n24-02-01,1\n24-02-02,2\n24-02-03,2\n", LOG, "ambiguous"),
        ("Date,Air\n13/02/2024,1\n02/14/2024,2\n", LOG, "line 3"),
        ("Date,Air\n23:00,1\n01:00,2\n", LOG, "midnight"),
        ("Date,Temp\n2024-01-01,1\n", LOG, "no column named `Air`"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refusals(read, text, wanted, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        read(text, wanted)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.sampled_from([*',,,;"#\n\n ', "1", "2.5", "13/02/24", "2024-02-30", "9:70", "NaN", "x", "1 Feb"])
    )
)
def test_any_rows_are_read_or_refused(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "rows.csv"
    path.write_text("Date,x,Air,y\n" + "".join(pieces))
    for wanted in (POINTS, LOG, Request.at("", "x", "T", "T")):
        with contextlib.suppress(pw.ProblemError):
            assert read_sheet(path, wanted).values.shape[1] == 2


@pytest.mark.parametrize("blank", ["\f", "\u3000", "\u2003,\u2003"])
@pytest.mark.parametrize("wanted", [POINTS, WHOLE])
def test_a_line_of_any_white_space_is_skipped(read, blank, wanted):
    assert read(f"{blank}\nx,y\n0.5,1\n{blank}\n2,3\n", wanted) == [[0.5, 1], [2, 3]]
    assert read(f"id,x,y\nA,0.5,1\n{blank}\nB,2,3\n", wanted) == [[0.5, 1], [2, 3]]


def test_a_log_of_two_days_with_the_year_first_is_not_taken_for_two_years(read):
    text = "Date,Air\n24/02/01 23:00,1.5\n24/02/02 01:30,2\n"
    with pytest.raises(pw.ProblemError, match="ambiguous"):
        read(text, LOG)
    assert read(text, Request.of("", ["Date", "Air"], "hours", "year first")) == [[0, 1.5], [2.5, 2]]
    assert read("Date,Air\n15/12/23,1\n15/01/24,2\n", LOG) == [[0, 1], [31 * 24, 2]]
