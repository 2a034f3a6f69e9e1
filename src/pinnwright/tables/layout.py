"""Where the numbers of a CSV file start, what separates them, and what their columns are called."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from pinnwright import limits
from pinnwright.errors import ProblemError, quote
from pinnwright.tables.cells import (
    MISSING,
    WHITESPACE,
    is_remark,
    is_skipped,
    is_value,
    looks_numeric,
    not_a_number,
    refusal,
    split,
    without_comment,
)
from pinnwright.tables.dates import is_date
from pinnwright.tables.names import bare_name, header_cells, is_unit

# The comma comes after those that leave it free to be a decimal mark.
DELIMITERS = ("\t", ";", "|", ",", WHITESPACE)
COLUMNS = 2 * limits.DIMENSION  # every coordinate, and room for other columns beside them

_NUMBER_START = re.compile(r"[+\-\u2212]?[.,]?\d")
_WORD = re.compile(r"[^\W\d]\w*")


@dataclass(frozen=True)
class Layout:
    start: int  # index of the first line of numbers
    delimiter: str
    columns: range  # the cells that are in use; spreadsheets pad with empty ones on both sides
    names: tuple[str, ...] = ()
    header: str | None = None  # the header's line, which joined files repeat
    remarks: frozenset[int] = frozenset()  # the cells of named columns of text, which are left out


def find_layout(lines: Sequence[str], source: str) -> Layout:
    """The layout shown by the first lines of a file."""
    content = [(i, without_comment(line)) for i, line in enumerate(lines) if not is_skipped(line)]
    if not content:
        raise ProblemError(f"{quote(source)} is empty: it has no rows of numbers.")
    if layout := _layout_of_pandas(content) or _layout_with_remarks(content):
        return layout
    start, delimiter = _first_numbers(content, source)
    row = split(without_comment(lines[start]), delimiter)
    if len(row) > COLUMNS:
        raise refusal(source, start, f"{len(row):,} columns are too many; the limit is {COLUMNS:,}.")
    used = range(_padding(row), len(row))
    above = [i for i, line in content if i < start and not _is_delimiter_hint(line)]
    if not above:
        return Layout(start, delimiter, used, _commented_names(lines[:start], delimiter, used))
    _refuse_damaged_rows(lines, above, delimiter, len(row), source)

    index = above[-1]
    cells = header_cells(lines[index], delimiter)
    if len(above) > 1 and all(map(is_unit, cells)):
        higher = header_cells(lines[above[-2]], delimiter)
        if len(higher) == len(row):
            index, cells = above[-2], higher
    if len(cells) == len(row):
        used = range(min(used.start, _padding(cells)), len(row))
        return Layout(start, delimiter, used, tuple(map(bare_name, cells[used.start :])), lines[index])

    words = [bare_name(cell) for cell in re.split(r"[,;\t|]", lines[index].replace('"', "")) if cell.strip()]
    if len(cells) == 1 and len(words) <= 1 and _has_decimal_commas(lines[start:]):
        if _WORD.fullmatch(bare_name(cells[0])):
            return Layout(start, ";", range(1), (bare_name(cells[0]),), lines[index])
    elif len(words) > 1 and (len(words) > len(used) or all(map(_WORD.fullmatch, words))):
        raise refusal(
            source,
            start,
            f"{quote(lines[start])} has {len(used)} values, which do not match the header "
            f"{quote(lines[index])} on line {index + 1}. Give every column a name and a value, with one "
            "delimiter throughout; with decimal commas, separate the columns by semicolons.",
        )
    return Layout(start, delimiter, used, _commented_names(lines[:start], delimiter, used))


def _layout_of_pandas(content: Sequence[tuple[int, str]]) -> Layout | None:
    """pandas heads unnamed columns 0, 1, ..., after the name of its index if that has one."""
    _, header = content[0]
    start, line = content[min(1, len(content) - 1)]
    delimiter = _numeric_delimiter(line)
    if delimiter is None:
        return None
    index, *numbers = split(header, delimiter)
    cells = split(line, delimiter)
    is_index = not index or (is_remark(index) and len(numbers) == 1)
    is_counted = len(numbers) > 0 and numbers == [str(i) for i in range(len(cells) - 1)]
    if is_index and is_counted and all(cells):
        return Layout(start, delimiter, range(len(cells)), (bare_name(index), *numbers), header)
    return None


def _padding(cells: Sequence[str]) -> int:
    return next((i for i, cell in enumerate(cells) if cell), 0)


def _is_delimiter_hint(line: str) -> bool:
    """Excel's `sep=;`."""
    return line.lower().lstrip('"').startswith("sep=")


def _numeric_delimiter(line: str) -> str | None:
    """The delimiter that makes the line a row of nothing but numbers, if one does."""
    for delimiter in DELIMITERS:
        if delimiter not in line and delimiter != WHITESPACE:
            continue
        cells = split(line, delimiter)
        if delimiter == "," and any(" " in cell for cell in cells) and '"' not in line:
            continue  # `1,5 250` is two columns with a space between them
        if cells and all(map(looks_numeric, cells[_padding(cells) :])):
            return delimiter
    return None


def _layout_with_remarks(content: Sequence[tuple[int, str]]) -> Layout | None:
    """The layout of a file whose header is followed by rows of numbers and text, such as labels."""
    for (_, header), (start, line) in itertools.pairwise(content):
        if _numeric_delimiter(header) or _numeric_delimiter(line):
            break
        for delimiter in DELIMITERS[:-1]:
            names, cells = split(header, delimiter), split(line, delimiter)
            remarks = frozenset(i for i, cell in enumerate(cells) if is_remark(cell))
            numbers = [i for i, cell in enumerate(cells) if looks_numeric(cell)]
            if numbers and len(numbers) + len(remarks) == len(cells) == len(names) <= COLUMNS:
                # A row of numbers further down makes these lines a preamble, or a damaged start.
                rows = (split(other, delimiter) for _, other in content)
                has_full_row = any(len(row) >= len(cells) and all(map(looks_numeric, row)) for row in rows)
                if has_full_row or not all(map(is_remark, names)):
                    return None
                kept = tuple(bare_name(names[i]) for i in numbers)
                return Layout(start, delimiter, range(len(kept)), kept, header, remarks)
    return None


def _first_numbers(content: Sequence[tuple[int, str]], source: str) -> tuple[int, str]:
    """The index of the first line that holds only numbers, and its delimiter."""
    for index, line in content:
        if delimiter := _numeric_delimiter(line):
            return index, delimiter
    for index, line in content:
        cells = max((split(line, delimiter) for delimiter in DELIMITERS[:-1]), key=len)
        if any(_NUMBER_START.match(cell) for cell in cells):
            raise refusal(source, index, _fault_in(cells))
    raise ProblemError(f"{quote(source)} has no row of numbers. Its first line is {quote(content[0][1])}.")


def _fault_in(cells: Sequence[str]) -> str:
    """Of a row that is not all numbers."""
    bad = next(filter(is_date, cells), None) or next((cell for cell in cells if not looks_numeric(cell)), "")
    if not bad:
        return "a value is missing. Correct the row or delete it, or name the columns to use."
    return f"{not_a_number(bad)} No line of this file is a row of numbers."


def _refuse_damaged_rows(
    lines: Sequence[str], above: Sequence[int], delimiter: str, width: int, source: str
) -> None:
    """A first row with a bad cell must not pass for a header or a title, and so be dropped."""
    for index in above:
        cells = split(lines[index], delimiter)
        filled = [cell for cell in cells if cell]
        if not filled or (delimiter == WHITESPACE and len(cells) != width and not looks_numeric(filled[0])):
            continue
        if index == above[-1]:
            has_number = _NUMBER_START.match(filled[0]) or any(map(looks_numeric, filled))
            is_all_missing = all(cell.lower() in MISSING for cell in filled)
            is_damaged = is_all_missing or (has_number and not _is_title(lines, index, above))
        else:
            is_damaged = len(cells) == width and is_value(filled[0])
        if is_damaged:
            raise refusal(
                source,
                index,
                f"{quote(lines[index])} is neither a header nor a row of numbers: {_damage(filled)}. "
                "Correct the row, delete it, or start it with #.",
            )


def _damage(filled: Sequence[str]) -> str:
    bad = next((cell for cell in filled if not looks_numeric(cell)), None)
    if bad is None:
        return "a cell is empty"
    return f"{quote(bad)} is a date" if is_date(bad) else f"{quote(bad)} is not a number"


def _is_title(lines: Sequence[str], index: int, above: Sequence[int]) -> bool:
    """Such as `NACA 2412`: a first line of a word and a whole number, over a row of fractions."""
    words = lines[index].split()
    below = next(line for line in lines[index + 1 :] if not is_skipped(line))
    is_named = len(words) > 1 and len(words[0]) > 1 and words[0].isalpha() and is_remark(words[0])
    is_over_fractions = all("." in cell for cell in below.split())
    return index == above[0] and is_named and "." not in lines[index] and is_over_fractions


def _commented_names(lines: Sequence[str], delimiter: str, used: range) -> tuple[str, ...]:
    """The names in a header written as the last comment, as `numpy.savetxt` does."""
    comment = next((line for line in reversed(lines) if line.strip()), "")
    if is_skipped(comment):
        for separator in (delimiter, WHITESPACE):
            names = tuple(map(bare_name, header_cells(comment.lstrip("#%/ \t"), separator)))
            if len(names) == len(used) and all(map(_WORD.fullmatch, names)):
                return names
    return ()


def _has_decimal_commas(lines: Sequence[str]) -> bool:
    """Whether the rows can be one column with decimal commas, like `0,5`."""
    pattern = re.compile(r" *[+\-\u2212]?\d+(?:,\d+)?(?:[eE][+-]?\d+)? *")
    return all(pattern.fullmatch(line) for line in lines if not is_skipped(line))
