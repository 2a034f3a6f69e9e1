"""The names that a problem's texts mention, read from their syntax."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.language.syntax import Syntax, parse, parse_condition
from pinnwright.problem.conditions import PERIODIC
from pinnwright.problem.setting import Setting
from pinnwright.problem.spec import Spec, place_of
from pinnwright.tables.dates import is_date

# Keys that TOML puts in [let] when they are typed at the end of a file, and whose loss would change the answer.
STRAY_KEYS = ("tol", "answer_tol", "max_seconds", "guess", "axisymmetric", "origin")


def pieces_of(text: str) -> tuple[Syntax, ...]:
    """A condition's equation, and its part if it has one. A periodic condition has neither."""
    if PERIODIC.fullmatch(text):
        return ()
    equation, _, part = parse_condition(text)
    return (equation,) if part is None else (equation, part)


def names_used(spec: Spec, texts: Iterable[str]) -> set[str]:
    """Return the names that are used in these equations or conditions, and in the definitions that they lead to."""
    found, pending = set[str](), [piece for text in texts for piece in pieces_of(text)]
    while pending:
        for name in _names_in(pending.pop()):
            if name not in found:
                found.add(name)
                if isinstance(spec.let.get(name), str):
                    pending.append(parse(spec.let[name]))
    return found


def syntax_in(spec: Spec, words: Sequence[str]) -> Iterator[Syntax]:
    """Yield every part of the texts that hold one of these words. A text that does not parse is passed over."""
    for text in spec.formulas:
        if any(word in text for word in words):
            with contextlib.suppress(ProblemError):
                yield from (own for piece in pieces_of(text) for own in _walk(piece))


def is_call(syntax: Syntax, *names: str) -> bool:
    return syntax.kind == "call" and syntax.value[0] in names


def refuse_misplaced_keys(spec: Spec) -> None:
    """Refuse a key of the problem or of its solver that stands under [let], where nothing uses it."""
    for key in STRAY_KEYS:
        if key not in spec.let or (key == "origin" and not is_date(str(spec.let[key]))):
            continue
        if not any(re.search(rf"\b{key}(?![A-Za-z0-9_])", text) for text in spec.formulas):
            raise ProblemError(f"`{key}` is misplaced under [let], where nothing uses it.{place_of(key)}")


def refuse_misleading_notation(setting: Setting) -> None:
    """What would be read otherwise than it is meant."""
    spec, scope = setting.spec, setting.scope
    for product in syntax_in(spec, ["grad"]):
        is_product = is_call(product, "dot") or (product.kind == "chain" and set(product.value) <= set("*/"))
        for pair in itertools.combinations(product.parts, 2) if is_product else ():
            if is_call(pair[1], "grad") and all(np.ndim(scope.build(pair[i])) == i + 1 for i in (0, 1)):
                vector, gradient = (own.text for own in pair)
                raise ProblemError(
                    f"{quote(product.text)} is ambiguous. For convection, as in (U·∇)U on paper, write "
                    f"{quote(f'{gradient} @ {vector}')}. For its transpose write {quote(f'{vector} @ {gradient}')}."
                )
    for axis, name in enumerate(setting.names[: setting.space_dim]):
        alias = f"x{axis}"
        if alias in (*setting.names, *spec.let, *spec.unknowns):
            continue
        for text in (text for text in spec.formulas if alias in text):
            if any({name, alias} <= set(_names_in(piece)) for piece in pieces_of(text)):
                raise ProblemError(
                    f"In {quote(text)}: {quote(alias)} is not defined, so it would be {quote(name)} itself. "
                    f"Define it under [let].{suggest(alias, spec.let)}"
                )


def _walk(syntax: Syntax) -> Iterator[Syntax]:
    yield syntax
    keywords = syntax.value[1].values() if syntax.kind == "call" else ()
    for part in (*syntax.parts, *keywords):
        yield from _walk(part)


def _names_in(syntax: Syntax) -> Iterator[str]:
    for own in _walk(syntax):
        if own.kind in ("name", "call"):
            yield own.value if own.kind == "name" else own.value[0]
