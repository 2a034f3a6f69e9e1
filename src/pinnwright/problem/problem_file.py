"""Reading a problem file's TOML, even if it has been through a word processor."""

import re
import tomllib
from pathlib import Path
from typing import Any

from pinnwright import limits
from pinnwright.errors import ProblemError, quote
from pinnwright.language.syntax import PASTED
from pinnwright.problem.spec import KEYS, refuse_unknown_keys
from pinnwright.tables import decode

ODD_SPACE = re.compile(r"[^\S\n\t]")
BARE_KEY = re.compile(r"^[ \t]*(\w+)(?=[ \t]*=)", re.MULTILINE)


def read_file(path: Path) -> dict[str, Any]:
    """The keys of a problem file."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.PROBLEM_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise ProblemError(f"Cannot read {quote(path)}: {getattr(error, 'strerror', error)}.") from None
    if len(data) > limits.PROBLEM_FILE_BYTES:
        raise ProblemError(f"{quote(path)} is over the limit of {limits.PROBLEM_FILE_BYTES} bytes.")
    keys = _toml(decode(data, path.name), path.name)
    refuse_unknown_keys(keys, KEYS)
    for table in ("let", "ask"):
        for key in ("equation", "domain", "conditions"):
            if key not in keys and isinstance(keys.get(table), dict) and key in keys[table]:
                raise ProblemError(f"`{key}` is under [{table}]. It belongs above the first [table].")
    return keys


def _toml(text: str, name: str) -> dict[str, Any]:
    lines = text.split("\n")
    _refuse_deep_keys(lines, name)
    for attempt in (text, _mended(text)):
        try:
            return tomllib.loads(attempt)
        except (ValueError, RecursionError) as error:
            cause = "it is nested past the limit" if isinstance(error, RecursionError) else str(error)
    number = re.search(r"line (\d+)", cause)
    line = f" The line is {quote(lines[int(number[1]) - 1])}." if number else ""
    if "\\" in line:
        line += " Write `/` between folders, and no backslash."
    raise ProblemError(
        f"There is a syntax error in {quote(name)}: {cause[:200]}.{line} Formulas go in quotes, and "
        "numbers are written as 0.5 or 1e-3."
    )


def _refuse_deep_keys(lines: list[str], name: str) -> None:
    """The time that tomllib takes is quadratic in the depth of a key."""
    for line in lines:
        key = line.partition("=")[0]
        is_list_or_comment = "," in key or key.startswith("#")
        if key.count(".") > limits.NESTING and not is_list_or_comment:
            raise ProblemError(f"A key in {quote(name)} is nested past the limit of {limits.NESTING}.")


def _mended(text: str) -> str:
    """Return the text with the keyboard's quotes, dashes and spaces, and with keys such as α in the quotes that TOML
    needs.
    """
    text = ODD_SPACE.sub(" ", text.translate(PASTED))
    return BARE_KEY.sub(lambda key: key[0] if key[0].isascii() else f'"{key[1]}"', text)
