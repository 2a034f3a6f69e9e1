"""A file on disk as text, within the limits on its size."""

import os
import re
import stat
from pathlib import Path

from pinnwright.errors import ProblemError, quote

# These are tried after a byte-order mark. The last takes any bytes, so every code page keeps its ASCII.
ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
PREAMBLE_BYTES = 50_000  # instruments write a few dozen lines above the header
LINES_PER_ROW = 4  # room for an empty line, a comment and a remark beside each row
BACKSLASH = " Write `/` between folders: in double quotes a backslash changes the next letter."

# The start of a line that is no comment, and in which some cell begins with a number. UTF-16 adds the zeros.
_ROW = rb'(?:[^#%/\r\n][^\r\n]*?[,;|\t])??[\0\xef\xbb\xbf\xfe\xff "+.-]*+\d'


def decode(data: bytes, name: str) -> str:
    """The text of a file's bytes, with every line ending made a newline."""
    from bs4.dammit import UnicodeDammit  # A problem that reads no file is spared its 70 ms.

    text = (data and UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup) or ""
    if "\0" in text:
        raise ProblemError(f"{quote(name)} is a workbook, or is not text. Save it as plain text in UTF-8.")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: str | os.PathLike[str], max_bytes: int, max_rows: int) -> str:
    """The text of an ordinary file. One that is past a limit is refused before it is decoded."""
    data = read_bytes(path, max_bytes)
    check_rows(_rows_in(data, max_rows), max_rows, os.path.basename(path))
    return decode(data, os.fspath(path))


def read_bytes(path: str | os.PathLike[str], max_bytes: int) -> bytes:
    """Read a data file, within the limit on its size."""
    try:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= max_bytes:  # opening a pipe would wait for ever
            return Path(path).read_bytes()
    except (OSError, ValueError) as error:
        has_escapes = "\\" in str(path) or not str(path).isprintable()
        cause = getattr(error, "strerror", None) or error
        raise ProblemError(f"Cannot read {quote(path)}: {cause}.{BACKSLASH * has_escapes}") from None
    if not stat.S_ISREG(status.st_mode):
        raise ProblemError(f"{quote(path)} is a folder, pipe or device. Give the path of a file.")
    raise ProblemError(
        f"{quote(path)} is too large: {status.st_size:,} bytes, and the limit is {max_bytes:,}."
    )


def check_rows(count: int, max_rows: int, source: str) -> None:
    """Refuse a file that has been found to hold `count` rows or more, if that is past the limit."""
    if count > max_rows:
        raise ProblemError(
            f"{quote(source)} has too many rows: {count:,} or more, and the limit is {max_rows:,}. Keep fewer."
        )


def _rows_in(data: bytes, max_rows: int) -> int:
    """A quick count of the lines of numbers under the header. It is 0 if they cannot be too many."""
    newline = b"\n" if b"\n" in data else b"\r"
    lines = data.count(newline)
    if lines < max_rows:
        return 0
    if lines > LINES_PER_ROW * max_rows + PREAMBLE_BYTES:
        return lines
    no_row = rb"%s(?!%s)" % (newline, _ROW)
    headers = re.finditer(no_row + rb'[\0"]*[A-Za-z].*?(?=[\r\n])', data[:PREAMBLE_BYTES])
    start = max((header.end() for header in headers), default=0)
    lines += bool(not start and re.match(_ROW, data)) - data.count(newline, 0, start)
    return lines - len(re.compile(no_row).findall(data, start))
