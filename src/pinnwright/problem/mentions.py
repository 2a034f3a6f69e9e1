"""The names that a problem's texts mention, read from their syntax before anything is built."""

from collections.abc import Iterable, Iterator

from pinnwright.language.syntax import Syntax, parse, parse_condition
from pinnwright.problem.conditions import PERIODIC
from pinnwright.problem.spec import Spec


def pieces_of(text: str) -> tuple[Syntax, ...]:
    """A condition's equation, and its part if it has one. A periodic condition has neither."""
    if PERIODIC.fullmatch(text):
        return ()
    equation, _, part = parse_condition(text)
    return (equation,) if part is None else (equation, part)


def names_used(spec: Spec, texts: Iterable[str]) -> set[str]:
    """In these equations or conditions, and in the definitions that they lead to."""
    found, pending = set[str](), [piece for text in texts for piece in pieces_of(text)]
    while pending:
        for name in _names_in(pending.pop()):
            if name not in found:
                found.add(name)
                if isinstance(spec.let.get(name), str):
                    pending.append(parse(spec.let[name]))
    return found


def _names_in(syntax: Syntax) -> Iterator[str]:
    parts = syntax.parts
    if syntax.kind == "name":
        yield syntax.value
    elif syntax.kind == "call":
        name, keywords = syntax.value
        yield name
        parts += tuple(keywords.values())
    for part in parts:
        yield from _names_in(part)
