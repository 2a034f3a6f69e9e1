"""Columns of dates, and the origin that the dated files of a problem share."""

from datetime import datetime

import pytest

import pinnwright as pw
from pinnwright.tables import Request, read_sheet

HOUR, DAY = 3600, 86_400


@pytest.fixture
def read(tmp_path):
    def sheet(cells, dates=""):
        rows = "".join(f'"{cell}",1\n' for cell in cells.split(" | "))
        (tmp_path / "log.csv").write_text(f"Date,Air\n{rows}", encoding="utf-8")
        return read_sheet(tmp_path / "log.csv", Request.of("", ["Date", "Air"], "seconds", dates))

    return sheet


@pytest.mark.parametrize(
    ("cells", "dates", "last"),
    [
        ("10:00 01.02.2024 | 10:00 02.02.2024", "day first", DAY),
        ("10:00 01.02.2024 | 10:00 02.02.2024", "", DAY),
        ("01/02/2024 | 02/02/2024", "month first", 31 * DAY),
        ("2024-03-31 01:30 GMT+1 | 2024-03-31 03:30 GMT+2", "", HOUR),
        ("01:30 GMT+1 | 03:30 GMT+2", "", HOUR),
        ("2024-02-01T12:00Z | 2024-02-01T09:30-03:30", "", HOUR),
        ("Thu Feb  1 13:30:00 CET 2024 | Fri Feb  2 13:30:00 CET 2024", "", DAY),
        ("Jan-22 | Apr-22 | Jul-22 | Oct-22 | Jan-23 | Apr-23 | Jul-23 | Oct-23", "", 638 * DAY),
        ("Jan-22 | Jan-23", "%b-%y", 365 * DAY),
        ("1900-03-01 | 1900-02-01", "", -28 * DAY),
        ("2024-02 | 2024-03", "", 29 * DAY),
        ("2024-02-01 13.30 | 2024-02-01 14.00", "", HOUR / 2),
        ("20240201T133000 | 20240201T140000", "", HOUR / 2),
        ("2024-02-01_13-05 | 2024-02-01_13-10-30", "", 330),
        ("20240228 | 20240301", "", 2 * DAY),
        ("00:00.0 | 00:10.5", "", 10.5),
        ("00:00 | 45:10", "%M:%S", 2710),
        ("23:00:00 | 25:00:00", "", 2 * HOUR),
        ("13.01.75 | 13.01.76", "", 365 * DAY),
        ("13.01.68 | 13.01.69", "", 366 * DAY),
        ("13.01.99 | 13.01.00", "%d.%m.%y", 365 * DAY),
        ("2024-02-01 23:00 | 2024-02-01 24:00 | 2024-02-02 01:00", "", 2 * HOUR),
        ("01.02.2024 23:00 | 01.02.2024 24:00", "%d.%m.%Y %H:%M", HOUR),
        ("2024-02-01 | 2024-02-01 00:01 | 2024-02-01 00:01:00.25", "", 60.25),
        ("Sept. 1st, 2024 12:00 a.m. | Oct. 1st, 2024 12:00 p.m.", "", 30.5 * DAY),
        ("2024032 | 2024033", "%Y%j", DAY),
        ("2024年2月1日 | 2024年2月2日", "%Y年%m月%d日", DAY),
    ],
)
def test_spellings(read, cells, dates, last):
    assert read(cells, dates).values[[0, -1], 0].tolist() == [0, last]


@pytest.mark.parametrize(
    ("cells", "dates", "cause"),
    [
        ("31-Dec | 01-Jan", "", "line 2: `31-Dec` has no year"),
        ("28-Feb | 01-Mar", "", "has no year"),
        ("Feb 28 10:00 | Mar 01 10:00", "", "`%b %d`, which has no year"),
        ("28-Feb | 01-Mar", "%d-%b", "has no year"),
        ("Jan-22 | Jan-23", "", "ambiguous.*`%b-%d`.*`%b-%y`"),
        ("01/02/2024 | 02/02/2024", "", "ambiguous.*`%d/%m/%Y`.*`%m/%d/%Y`"),
        ("13/02/2024 | 02/14/2024", "", "line 3: `02/14/2024` is not a date in the format of the rows above"),
        ("13/02/2024 | 14/02/2024", "month first", "line 2: `13/02/2024` is not a date"),
        ("2024-02-01 | 2024-02-02", "%d.%m.%Y", "line 2.*does not fit the format"),
        ("2024-02-01 | 2024-02-02", "%Q", "does not fit the format"),
        ("2024-02-01 | 2024-02-02", "european", "or a format such as"),
        ("2024-02-01 10:00 | 2024-02-01 24:30", "", "line 3.*not a time"),
        ("2024-02-01 13.25 | 2024-02-01 13.75", "", "line 3.*not a time"),
        ("2024-03-31 01:30 CET | 2024-03-31 03:30 CEST", "", "line 3.*time zones"),
        ("2024-03-31 01:30 | 2024-03-31 03:30+02:00", "", "line 3.*time zones"),
        ("2024-02-01 10:00 | 11:00", "", "line 3"),
        ("59:50.5 | 00:00.5", "", "line 3.*before the row above"),
    ],
)
def test_refusals(read, cells, dates, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        read(cells, dates)


def test_a_short_year_is_taken_to_be_last_with_a_note(read):
    sheet = read("13/02/24 | 14/02/24")
    assert sheet.values[-1, 0] == DAY and "`%d/%m/%y`" in sheet.notes[0] and "year first" in sheet.notes[0]
    assert not read("13/02/24 | 14/02/24", "day first").notes


@pytest.fixture
def logged(tmp_path):
    """A problem with two loggers, each of which reads the seconds since 09:30. The later one is used first."""

    def problem(zone="", **keys):
        (tmp_path / "a.csv").write_text("When,v\n2025-03-01 09:30:10,10\n2025-03-01 09:32:00,120\n")
        (tmp_path / "b.csv").write_text(
            f"When,v\n01.03.2025 09:30:00{zone},0\n01.03.2025 09:32:00{zone},120\n"
        )
        let = {
            "a": "table('a.csv', 'When', 'v')",
            "b": "table(name, 'When', 'v', time_unit='min')",
            "name": "'b.csv'",
        }
        conditions = ["u(0) = a(20)", "u(1) = b(0.5)"]
        return pw.Problem("u_xx = 0", "box(x=[0, 1])", conditions, let=let, folder=tmp_path, **keys)

    return problem


@pytest.mark.parametrize(
    ("origin", "shift", "named"),
    [
        (None, 0, "09:30:00, the first row of `b.csv`"),
        ("2025-03-01 09:31", 60, "09:31:00, the problem's `origin`"),
        (datetime(2025, 3, 1, 9, 31), 60, "09:31:00, the problem's `origin`"),
    ],
)
def test_dated_files_share_one_origin_and_a_saved_solution_keeps_it(logged, tmp_path, origin, shift, named):
    pw.solve(logged(origin=origin)).save(tmp_path / "u.npz")
    solution = pw.load(tmp_path / "u.npz")
    assert solution([[0], [1]]) == pytest.approx([20 + shift, 30 + shift])
    assert solution.ask("a(40)").value == pytest.approx(40 + shift)
    assert sum(named in note for note in solution.report.notes) == 1


def test_measurements_share_the_origin_of_the_tables(tmp_path):
    (tmp_path / "air.csv").write_text("When,v\n2025-03-01 09:30:00,0\n2025-03-01 09:31:00,60\n")
    (tmp_path / "probe.csv").write_text("When,u\n2025-03-01 09:30:10,50\n2025-03-01 09:30:20,200\n")
    measured = {"quantity": "u", "file": "probe.csv", "columns": ["When", "u"]}
    keys = {"let": {"air": "table('air.csv', 'When', 'v')"}, "find": {"k": 2}, "measured": measured}
    problem = pw.Problem("u_t = k*air(t)", None, "u = 0 on t == 0", time=[0, 60], folder=tmp_path, **keys)
    assert problem.readings[0].points.tolist() == [[10], [20]]
    alone = pw.Problem(
        "u_t = k", None, "u = 0 on t == 0", time=[0, 60], folder=tmp_path, find={"k": 2}, measured=measured
    )
    assert any("09:30:10, the first row of `probe.csv`" in note for note in pw.solve(alone).report.notes)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"zone": "+01:00"}, "different time zones"),
        ({"origin": "01/02/2025"}, "`origin` is a date and time"),
        ({"origin": 5}, "`origin` is a date and time"),
        ({"origin": ""}, "`origin` is a date and time"),
        ({"origin": "09:30"}, "no data file has times with no date"),
    ],
)
def test_moments_that_cannot_be_compared_are_refused(logged, keys, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        logged(**keys)
