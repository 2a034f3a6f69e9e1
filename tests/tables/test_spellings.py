"""Logs and tables written in many spellings at random: each is read back exactly, or refused with its cause."""

import csv
import io
import random
from datetime import datetime, timedelta, timezone

import pytest

from pinnwright.errors import ProblemError
from pinnwright.tables import Request, read_sheet

FILES = 400  # of each kind, which takes about a second
DAYS = {
    "": ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%d%b%Y", "%B %d, %Y", "%a, %d %b %Y", "%b %d %y"],
    "day first": ["%d.%m.%Y", "%d/%m/%Y", "%d-%m-%Y", "%d.%m.%y", "%d/%m/%y", "%d-%b-%y", "%d. %m. %Y"],
    "month first": ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"],
    "year first": ["%y/%m/%d", "%y-%m-%d"],
}
CLOCKS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S%p", "%H:%M%z", "%H:%M:%S %z", "%H:%M %Z"]
STEPS = [timedelta(minutes=7), timedelta(hours=5), timedelta(days=1), timedelta(days=30), timedelta(days=365)]
LABELS = [
    "A1",
    "#B2",
    "%RH, top",
    "řez č. 3",
    "温度ポ",
    'a 5" pipe',
    "one\n7,8,b\nthree",
    "a;b",
    "see #3",
    "x\n" * 25,
]


def test_dates(tmp_path):
    rng, exact = random.Random(0), 0
    for _ in range(FILES):
        order = rng.choice(list(DAYS))
        day, clock = rng.choice(DAYS[order]), rng.choice(CLOCKS)
        pattern = rng.choice([f"{day} {clock}", f"{clock} {day}", f"{day}, {clock}", f"{day} %H.%M"])
        pattern = pattern if pattern.startswith(day) or day != "%Y%m%d" else f"{day}T%H%M%S"
        first = datetime(1960, 1, 1, tzinfo=timezone(timedelta(hours=1))) + timedelta(
            minutes=rng.randrange(40_000_000)
        )
        step = rng.choice(STEPS)
        moments = [first + i * step for i in range(rng.randint(2, 8))]
        if "%z" in pattern.lower():
            moments = [
                own.astimezone(timezone(timedelta(minutes=30 * rng.randint(-20, 20)))) for own in moments
            ]
        dates = rng.choice(["", "", order, pattern if "%Z" not in pattern else order])
        text = "Date;Air\n" + "".join(f"{moment.strftime(pattern)};1\n" for moment in moments)
        (tmp_path / "log.csv").write_text(text)
        try:
            sheet = read_sheet(tmp_path / "log.csv", Request.of("", ["Date", "Air"], "seconds", dates))
        except ProblemError as error:
            assert not dates and "ambiguous: every row fits" in str(error), text
            continue
        if sheet.values[:, 0].tolist() == [(moment - moments[0]).total_seconds() for moment in moments]:
            exact += 1
        else:  # years of two digits, first and rising, are spelt just as days are
            assert order == "year first" and not dates and "dates='year first'" in sheet.notes[0], text
    assert exact > 0.85 * FILES


@pytest.mark.parametrize("wanted", [Request(""), Request.at("", "x", "T", "T"), Request.of("", ["x", "T"])])
def test_tables(tmp_path, wanted):
    rng, exact = random.Random(0), 0
    for _ in range(FILES):
        delimiter, mark = rng.choice([",.", ",,", ";.", ";,", "\t.", "\t,", "|."])
        values = [
            [round(rng.uniform(-2e3, 2e3), rng.randint(0, 4)) for _ in "xT"] for _ in range(rng.randint(1, 5))
        ]
        spelling, unit = (
            rng.choice(["{!r}", "{:.7e}", "{:.4f}", "{:,}"]),
            rng.choice(["", " (m)", "\n[m]", " / m"]),
        )
        marks = str.maketrans(".,", ",." if mark == "," else ".,")
        rows = [
            ["x" + unit, "T" + unit],
            *([spelling.format(own).translate(marks) for own in row] for row in values),
        ]
        for place in rng.sample([0, 1, 2], rng.randint(0, 2)):
            for row in rows:
                row.insert(place, "note" if row is rows[0] else rng.choice(LABELS))
        rows[1:1] = rng.choice([[], [], [["-"] * len(rows[0])]])
        rows[:0] = rng.choice([[], [["Run 3"], []], [["# made today"]], [["Rate", "100"]]])
        file = io.StringIO()
        quoting, ending = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n"])
        csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=ending).writerows(rows)
        encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1250", "cp1252", "euc_jp"])
        (tmp_path / "data.csv").write_bytes(file.getvalue().encode(encoding, "replace"))
        try:
            assert read_sheet(tmp_path / "data.csv", wanted).values.tolist() == values, file.getvalue()
            exact += 1
        except ProblemError as error:
            assert "is ambiguous: it can mean" in str(error), file.getvalue()
    assert exact > 0.95 * FILES
