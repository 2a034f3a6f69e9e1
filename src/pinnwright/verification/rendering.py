"""A report as text, HTML and JSON."""

from __future__ import annotations

import html
import math
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

from pinnwright.errors import printable

WIDTH = 100
LONGEST_LABEL = 24
PLAIN_EXPONENTS = range(-4, 6)  # of a bar that is written out, as `%g` does: more zeros are hard to count
LABELS = {"name": "", "units": "basis functions"}  # in the text, for keys of `method`

Section = list[tuple[str, str]]  # rows, each a label and a text


def strict(value: Any) -> Any:
    """Nested values with only the types and numbers that JSON has."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def _rounded_up(size: float) -> str:
    """Two digits of an error, never less than the error. An exponent is used only where it is needed."""
    nearest = f"{size:.1e}"
    if float(nearest) < size:
        nearest = f"{float(nearest) + 10.0 ** (int(nearest.split('e')[1]) - 1):.1e}"
    exponent = int(nearest.split("e")[1])
    return f"{float(nearest):.{max(1 - exponent, 0)}f}" if exponent in PLAIN_EXPONENTS else nearest


def answer_text(value: float | None, error: float | None, place: Mapping[str, float] | None) -> str:
    """The value to the last digit of its error bar, which is widened to cover that rounding."""
    if value is None:
        return "no value: it is undefined or was not reached"
    if error is None or not math.isfinite(error):
        text = f"about {float(f'{value:.2g}'):g} ± unknown"
    elif not error or not value:
        text = f"{value:.15g} ± {_rounded_up(error) if error else 0}"
    else:
        digits = min(max(math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2, 2), 17)
        shown = f"{value:#.{digits}g}".rstrip(".")
        text = f"{shown} ± {_rounded_up(error + abs(float(shown) - value))}"
    where = [f"{name} = {coordinate:.10g}" for name, coordinate in (place or {}).items()]
    return f"{text} at {_listed(where)}" if where else text


def _listed(items: list[str]) -> str:
    """All of a few, and the first of many."""
    return ", ".join(items if len(items) <= 6 else [*items[:4], "..."])


def brief(value: Any) -> str:
    if isinstance(value, Mapping):
        parts = (f"({brief(v)})" if isinstance(v, Mapping) else brief(v) for v in value.values())
        return ", ".join(f"{LABELS.get(k, k)} {v}".strip() for k, v in zip(value, parts, strict=True))
    if isinstance(value, list):
        return f"[{_listed([brief(item) for item in value])}]"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def as_text(title: str, sections: list[Section]) -> str:
    sections = [[(printable(name), printable(text)) for name, text in rows] for rows in sections]
    width = min(max(len(name) for rows in sections for name, _ in rows), LONGEST_LABEL)

    def line(name: str, text: str) -> str:
        label = f"{name:{width}}  "
        wrapped = textwrap.fill(text, WIDTH, initial_indent=label, subsequent_indent=" " * (width + 2))
        return wrapped or name

    blocks = ["\n".join(line(*row) for row in rows) for rows in sections]
    return "\n\n".join([printable(title), *blocks] if title else blocks)


def as_html(title: str, rows: Section) -> str:
    def cell(tag: str, text: str) -> str:
        return f'<{tag} style="text-align:left">{html.escape(printable(text))}</{tag}>'

    body = "".join(f"<tr>{cell('th', name)}{cell('td', text)}</tr>" for name, text in rows)
    caption = cell("caption", title) if title else ""
    # The classes keep a notebook from reading dollar signs in the user's text as mathematics.
    return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{body}</table>'
