"""A file on disk as text."""

import math
import os
import stat

import charset_normalizer

from pinnwright.errors import ProblemError, quote

# The likelier first: the library's own ranking garbles a short file's `−`.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls


def decode(data: bytes) -> str:
    """The text in UTF-8, UTF-16 or Windows-1252; empty if it is none of those."""
    readings = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf)
    return str(min(readings, key=lambda reading: ENCODINGS.index(reading.encoding), default=""))


def read_text(path: str | os.PathLike[str], max_bytes: int) -> str:
    """The text of an ordinary file of at most `max_bytes`, with every line ending made a newline."""
    name = quote(path)
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
            raise ProblemError(f"{name} is a folder, pipe or device. Give the path of a CSV file.")
        if status.st_size > max_bytes:
            raise ProblemError(
                f"{name} is too large: {status.st_size:,} bytes, and the limit is {max_bytes:,}."
            )
        with open(path, "rb") as file:
            data = file.read(status.st_size)
    except ProblemError:
        raise
    except (OSError, ValueError) as error:
        hint = ""
        if "\\" in str(path) or not str(path).isprintable():
            hint = " Write `/` between folders: in double quotes a backslash changes the next letter."
        raise ProblemError(
            f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.{hint}"
        ) from None
    if data.startswith(WORKBOOK_SIGNATURES):
        raise ProblemError(f"{name} is a workbook or an archive, not text. Save it as CSV.")
    text = decode(data)
    if "\0" in text or (len(data) > 3 and not text):
        raise ProblemError(f"{name} is not text in an encoding that can be told. Save it as CSV in UTF-8.")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
