"""Reading CSV files as people save them."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinnwright.errors import ProblemError
from pinnwright.tables import Request, Table, decode, read_sheet

WHOLE = Request("")
CLEAN = "x,T\n0,-1.5\n0.25,1200.5\n"
VALUES = [[0, -1.5], [0.25, 1200.5]]
fuzz = settings(max_examples=300, deadline=None, derandomize=True, database=None)


def read(content, request=WHOLE, **limits):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_sheet(path, request, **limits)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.strip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",,\n"),
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", "|", "   ", ", ", " ; ", "\t\t")),
        *(CLEAN.replace(",", delimiter).replace(".", ",") for delimiter in ";\t "),
        *(CLEAN.replace("T", "T (°C)").encode(code) for code in ("utf-8-sig", "utf-16", "cp1252")),
        "Run 3, second attempt\nRate,100\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# made today\nx,T\n0,-1.5  # cold\n,\n% again\n0.25,1200.5\n",
        "# x T\n0 -1.5\n0.25 1200.5\n",
        "x [m] T [K]\n0 -1.5\n0.25 1200.5\n",
        "x / m,T in K\n0,\u22121.5\n.25,1.2005D+3\n",
        'id,x,T,note\nA1,0,-1.5,"cold, wet"\nA2,0.25,1200.5,\n',
        "Device,Probe\nRate,100\n" + CLEAN,
        "x,T\nmm,°C\n0,-1.5\n0.25,1200.5\n",
        "x,T\n0,-1.5\nx,T\n0.25,1200.5\n",
        ",x,T\n0,0,-1.5\n1,0.25,1200.5\n",
        ",x,T\n,0,-1.5\n,0.25,1200.5\n",
        '"x","T"\n"0","-1,5"\n"0,25","1200,5"\n',
        'x,T\n0,-1.5\n0.25,"1,200.5"\n',
        "x;T\n0;-1,5\n0,25;1.200,5\n",
        "x;T\n0;-1,5\n0,25;1\u202f200,5\n",
    ],
)
def test_every_form_gives_the_clean_result(content):
    sheet = read(content)
    assert (sheet.source, sheet.names, sheet.values.tolist()) == ("data.csv", ("x", "T"), VALUES)


@pytest.mark.parametrize("title", ["", "Measurements\n", "Measured at the left end\n"])
def test_no_header(title):
    sheet = read(title + CLEAN.removeprefix("x,T\n"))
    assert (sheet.names, sheet.values.tolist()) == ((), VALUES)


@pytest.mark.parametrize("content", ["x\n0,5\n1\n", "x\n1\n0,5\n", "x\n0.5\n1\n"])
def test_one_column(content):
    assert sorted(read(content, Request.at("", "x", "u")).values.tolist()) == [[0.5], [1]]


def test_other_cells_settle_three_digits():
    assert read("x;f\n1,234;0,5\n").values.tolist() == [[1.234, 0.5]]
    assert read("x;f\n1.234;2.000,5\n").values.tolist() == [[1234, 2000.5]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x;f\n1;1,234\n2;5\n", "line 2: `1,234` is ambiguous"),
        ("x;f\n1;5\n2;1.234\n", "line 3: `1.234` is ambiguous"),
        ("x;f\n0,5;1.234\n", "line 2: `1.234` is ambiguous"),
        ("x;f\n0,5;1\n0.75;2\n", "line 3: `0.75` is not a number with a decimal comma"),
        ("x,f\n0,5,1,5\n", "line 2.*too many values.*decimal commas"),
        ("x,f\n0,\n1,2\n", "line 2: a value is missing"),
        ("x,f\n0,1\n1,\n", "line 3: a value is missing"),
        ("x,f\n0,1\n1,2,3\n", "line 3: there are too many"),
        ("x,f\n0,oops\n1,2\n", "line 2.*`oops` is not a number"),
        ("0,oops\n1,2\n", "line 1.*`oops` is not a number"),
        ("x,f\nNaN,NaN\n1,2\n", "line 2.*`NaN` is not a number"),
        ("x,f\n0,1\n1,nan\n", "line 3: `nan` is not a number"),
        ("x,f\n0,1\n#N/A,2\n", "line 3: `#N/A` is not a number"),
        ("x,f\n0,1\n1,1e999\n", "line 3: `1e999` is not finite"),
        ("x,f\n0,1\nTotal,1\n", "line 3: `Total` is not a number"),
        ("x,f\n0,1 K\n", "line 2.*units belong in the header"),
        ("\n# nothing\n", "no row of numbers"),
        ("", "empty"),
        (b"PK\x03\x04\x14\0\0\0", "workbook"),
        (b"\x7fELF\0\0", "not text"),
        pytest.param("1," * 5000, "columns are too many", id="wide"),
        pytest.param("1" * 200_000, "too long", id="long"),
    ],
)
def test_refusals_give_the_line_and_the_cause(content, message):
    with pytest.raises(ProblemError, match=message):
        read(content)


def test_limits():
    assert len(read("Title\n\n" + CLEAN, max_rows=2, max_bytes=100).values) == 2
    with pytest.raises(ProblemError, match="too many rows: 2"):
        read(CLEAN, max_rows=1)
    with pytest.raises(ProblemError, match="too large"):
        read(CLEAN, max_bytes=10)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\n# next\n\n"])
@pytest.mark.parametrize(
    ("top", "row"), [("", "1 2"), ("Rate,100\nx0,x1\n", "-1,2"), ("id,x,y\n", '"A",1,2')]
)
def test_one_row_too_many_is_refused_before_the_file_is_decoded(monkeypatch, top, row, ending, encoding):
    def content(rows):
        return (top + f"{row}\n" * rows).replace("\n", ending).encode(encoding)

    assert len(read(content(50), max_rows=50).values) == 50
    monkeypatch.delattr("pinnwright.tables.files.decode")
    with pytest.raises(ProblemError, match="too many rows: 51"):
        read(content(51), max_rows=50)


def test_paths_that_are_not_files(tmp_path):
    paths = [tmp_path / "missing.csv", tmp_path, "a\0b"]
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        paths.append(tmp_path / "pipe")
    for path in paths:
        with pytest.raises(ProblemError):
            read_sheet(path, WHOLE)


def test_line_numbers_carry_across_blocks():
    content = "x,f\n" + "0.123456789,0.987654321\n" * 30_000
    assert read(content).values.shape == (30_000, 2)
    with pytest.raises(ProblemError, match="line 30002"):
        read(content + "1,?\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_decode(encoding):
    assert decode("x² at 20 °C".encode(encoding), "") == "x² at 20 °C"


def test_columns_are_chosen_by_name_or_else_by_position():
    def chosen(header, coordinates, reading=None):
        return read(f"{header}\n0,1,2\n", Request.at("", coordinates, "u", reading)).values[0].tolist()

    assert chosen("id,Y,x0", "xy") == [2, 1]
    assert chosen("T,t,X", "xt", "") == [2, 1, 0]
    assert chosen("", "xy", "") == [0, 1, 2]
    for header, reading, message in [
        ("", None, "3 columns and no header"),
        ("a,b,c", None, "no column named `x`"),
        ("x,x0,c", None, "ambiguous"),
        ("x,b,c", "", "2 columns of numbers beside"),
    ]:
        with pytest.raises(ProblemError, match=message):
            chosen(header, "x", reading)


pieces = st.sampled_from([*"0123,,;\t\n\n\r .-e\"#x(]'|\xa0²٣\x1c", "1,234", "1.5", "nan", "1e308", "x,y\n"])


@fuzz
@given(st.binary() | st.text() | st.lists(pieces, max_size=40).map("".join))
def test_only_problem_errors_come_out(content):
    try:
        sheet = read(content)
        assert sheet.values.size and np.isfinite(sheet.values).all()
        assert len(sheet.names) in (0, sheet.values.shape[1])
        Table(sheet)
    except ProblemError:
        pass


number = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-9999, 9999).map(lambda n: n / 1000)


@fuzz
@given(
    rows=st.lists(st.tuples(number, number), min_size=1, max_size=5),
    form=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " ."]),
    header=st.booleans(),
    quoted=st.booleans(),
)
def test_numbers_come_back_exactly_or_are_called_ambiguous(rows, form, header, quoted):
    delimiter, mark = form
    lines = [["x", "f"]] * header + [[repr(x).replace(".", mark) for x in row] for row in rows]
    content = "\n".join(delimiter.join(f'"{cell}"' if quoted else cell for cell in line) for line in lines)
    try:
        assert read(content).values.tolist() == [list(row) for row in rows]
    except ProblemError as error:
        assert "ambiguous" in str(error)
