"""A file on disk as text."""

import codecs
import os
import stat

from pinnwright.errors import ProblemError, quote

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls


def decode(data: bytes) -> str:
    """The text in UTF-16 (with a byte-order mark), UTF-8 or, failing that, Windows-1252. Never raises."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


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
        raise ProblemError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None
    if data.startswith(WORKBOOK_SIGNATURES):
        raise ProblemError(f"{name} is a workbook or an archive, not text. Save it as CSV.")
    text = decode(data)
    if "\0" in text:
        raise ProblemError(f"{name} is not text in an encoding that can be told. Save it as CSV in UTF-8.")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
