"""The one exception and the one warning that users meet."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

QUOTE_LENGTH = 160  # enough for a typed equation; a pasted megabyte is cut


class ProblemError(ValueError):
    """The input was refused. The message quotes it, names the cause and suggests a fix."""


class AccuracyWarning(UserWarning):
    """A solution was returned whose verdict is not `solved`."""


def printable(text: str) -> str:
    """The text with control characters made visible, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quote(text: object) -> str:
    """The user's text in backticks, on one line, and shortened when it is long."""
    shown = " ".join(str(text)[: 20 * QUOTE_LENGTH].split())
    return f"`{printable(shown if len(shown) <= QUOTE_LENGTH else shown[:QUOTE_LENGTH] + '...')}`"


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or nothing when none is near."""
    by_case = {name.lower(): name for name in known}
    # Of many names, one is near a short word by chance.
    cutoff = 0.75 if len(word) <= 3 and len(by_case) > 20 else 0.55
    near = difflib.get_close_matches(word[:QUOTE_LENGTH].lower(), by_case, n=1, cutoff=cutoff)
    return f" Did you mean {quote(by_case[near[0]])}?" if near else ""


class Diverged(Exception):
    """Newton's method found no solution from its start."""
