"""The parser. It knows mathematics only, so nothing that a user types can run."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, NoReturn

from pinnwright import limits
from pinnwright.errors import ProblemError, quote

PASTED = str.maketrans(
    dict.fromkeys("−–—‐‑", "-")
    | dict.fromkeys("×·⋅∗∙", "*")
    | dict.fromkeys("‘’", "'")
    | dict.fromkeys("“”„", '"')
    | dict.fromkeys("\u200b\ufeff", "")
    | {"÷": "/", "≤": "<=", "≥": ">=", "≠": "!="}
)
QUOTED = re.compile(r"""('[^']*'|"[^"]*"|[‘’“”„][^"]{0,300}?[‘’“”'](?=\s*[,)]))""")
RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
TOKEN = re.compile(
    rf"""\s*(?:(?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?:j(?!\w))?)
    |(?P<raised>⁻?[{RAISED}]+)|(?P<name>[^\W\d{RAISED}][^\W{RAISED}]*)|(?P<text>'[^']*'|"[^"]*")
    |(?P<sign>\*\*|[<>=!]=|[-+*/%^@|&<>=()\[\],:])|(?P<end>$)|(?P<other>\S[\w.]*))""",
    re.VERBOSE,
)
WORDS = {"and", "or", "not", "on", "at", "elsewhere"}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=", "=")
LEVELS = (("or",), ("and",), COMPARISONS, ("|",), ("&",), ("+", "-"), ("*", "/", "@", "%"))  # loosest first
LEVEL_OF = {sign: level for level, signs in enumerate(LEVELS) for sign in signs}


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


class Syntax(NamedTuple):
    """A piece of an expression. `value` is a number, a name, a chain's signs or a call's keywords."""

    kind: str
    source: str
    start: int
    end: int
    parts: tuple[Any, ...] = ()
    value: Any = None

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    @property
    def is_equation(self) -> bool:
        return self.kind == "comparison" and self.value in (["="], ["=="])


def normal_name(name: str) -> str:
    """One spelling for names that look alike, such as the micro sign and the Greek mu."""
    return unicodedata.normalize("NFKC", name)


def plain_signs(text: str) -> str:
    """Replace a word processor's signs by the keyboard's, except within a file's name in quotes."""
    parts = QUOTED.split(text)
    parts[::2] = [part.translate(PASTED) for part in parts[::2]]
    parts[1::2] = [name if name[0] in "'\"" else _requoted(name[1:-1]) for name in parts[1::2]]
    return "".join(parts)


def _requoted(name: str) -> str:
    return f'"{name}"' if "'" in name else f"'{name}'"


def is_name(text: str) -> bool:
    match = TOKEN.fullmatch(text)
    return bool(match and match.group("name") == text and text not in WORDS)


class Parser:
    """A parser of one text, by precedence climbing."""

    def __init__(self, source: str):
        if len(source) > limits.EXPRESSION_LENGTH:
            raise ProblemError(f"{quote(source)} is over the limit of {limits.EXPRESSION_LENGTH} characters.")
        self.source = plain_signs(source).strip()
        self.tokens = []
        for match in TOKEN.finditer(self.source):
            kind = str(match.lastgroup)
            text = match.group(kind)
            self.tokens.append(Token("sign" if text in WORDS else kind, text, *match.span(kind)))
        self.position = self.depth = 0
        for token in self.tokens:
            if token.kind == "other" or (token.kind == "name" and token.text.startswith("__")):
                hint = " Write derivatives as u_x or u_xx." if token.text[0] in "'∂∇′" else ""
                self.refuse(f"{quote(token.text)} is not allowed, since it is not mathematics.{hint}")

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def refuse(self, cause: str) -> NoReturn:
        raise ProblemError(f"In {quote(self.source)}: {cause}")

    def take(self, *signs: str) -> str | None:
        if self.next.kind != "sign" or self.next.text not in signs:
            return None
        self.position += 1
        return self.tokens[self.position - 1].text

    def expect(self, sign: str = "") -> None:
        """Take a closing sign or, with none, check that the text has ended."""
        if self.take(sign) or (not sign and self.next.kind == "end"):
            return
        before, found = self.tokens[self.position - 1], self.next
        if found.text in ("if", "for", "in", "is", ":"):
            self.refuse(f"{quote(found.text)} is not allowed here. For a choice, write where(test, a, b).")
        if found.kind in ("name", "number") or found.text == "(":
            fix = quote(f"{before.text}*{found.text}")
            if before.kind == "name":
                fix = f"{quote(f'{before.text}({found.text})')} for a function or {fix} for a product"
            elif before.text in (")", "]") and found.text == "(":
                fix += " for a product. For a value at a point, give the expression a name under [let]"
            self.refuse(
                f"syntax error, nothing joins {quote(before.text)} to {quote(found.text)}. Write {fix}."
            )
        if found.kind == "end":
            self.refuse(f"syntax error, a closing {quote(sign)} is missing.")
        self.refuse(f"syntax error at {quote(found.text)}, after {quote(self.source[: found.start])}.")

    def _made(self, kind: str, start: int, parts: Any = (), value: Any = None) -> Syntax:
        return Syntax(kind, self.source, start, self.tokens[self.position - 1].end, tuple(parts), value)

    def expression(self, level: int = 0) -> Syntax:
        """Parse an expression. Operators of one level form one flat chain, so a long sum is not a deep tree."""
        start = self.next.start
        left = self._operand()
        while self.next.kind == "sign" and (found := LEVEL_OF.get(self.next.text, -1)) >= level:
            parts, signs = [left], []
            while sign := self.take(*LEVELS[found]):
                signs.append(sign)
                parts.append(self._nested(self.expression, found + 1))
            left = self._made("comparison" if signs[0] in COMPARISONS else "chain", start, parts, signs)
        return left

    def _nested(self, parse: Callable[..., Syntax], *arguments: int) -> Syntax:
        self.depth += 1
        if self.depth > limits.NESTING:
            self.refuse(f"it is nested more deeply than the limit of {limits.NESTING}.")
        result = parse(*arguments)
        self.depth -= 1
        return result

    def _operand(self) -> Syntax:
        start = self.next.start
        if self.take("not"):
            return self._made("not", start, [self._nested(self.expression, LEVEL_OF["<"])])
        if sign := self.take("-", "+"):
            inner = self._nested(self._operand)
            return self._made("minus", start, [inner]) if sign == "-" else inner
        base = self._atom()
        if self.take("["):
            base = self._index(base, start)
            if self.take("["):
                base = self._index(base, start)
        if self.next.kind == "raised":
            token = self.next
            self.position += 1
            power = float(normal_name(token.text).translate(PASTED))
            base = self._made("power", start, [base, self._made("number", token.start, value=power)])
        if self.take("^", "**"):
            base = self._made("power", start, [base, self._nested(self._operand)])
        return base

    def _index(self, target: Syntax, start: int) -> Syntax:
        indices: list[list[Syntax | None]] = []
        while not indices or self.take(","):
            bounds = [self._optional()]
            while len(bounds) < 3 and self.take(":"):
                bounds.append(self._optional())
            indices.append(bounds)
        self.expect("]")
        return self._made("index", start, [target], indices)

    def _optional(self) -> Syntax | None:
        return None if self.next.text in (":", "]", ",") else self._nested(self.expression)

    def _items(self, closing: str, keywords: dict[str, Syntax] | None = None) -> list[Syntax]:
        items = []
        while self.next.text != closing:
            name = self.next
            if keywords is not None and name.kind == "name" and self.tokens[self.position + 1].text == "=":
                self.position += 2
                if normal_name(name.text) in keywords:
                    self.refuse(f"{quote(name.text)} is given twice.")
                keywords[normal_name(name.text)] = self._nested(self.expression)
            else:
                items.append(self._nested(self.expression))
            if not self.take(","):
                break
        self.expect(closing)
        return items

    def _atom(self) -> Syntax:
        token = self.next
        if self.take("("):
            items = self._items(")")
            return items[0] if len(items) == 1 else self._made("list", token.start, items)
        if self.take("["):
            return self._made("list", token.start, self._items("]"))
        if token.kind not in ("number", "text", "name"):
            where = "at the end" if token.kind == "end" else f"before {quote(token.text)}"
            self.refuse(f"syntax error, a number or a name is missing {where}.")
        self.position += 1
        if token.kind == "number" and token.text.endswith("j"):
            return self._made("imaginary", token.start, value=float(token.text[:-1]))
        if token.kind == "number":
            return self._made("number", token.start, value=float(token.text))
        if token.kind == "text":
            return self._made("text", token.start, value=token.text[1:-1])
        if self.take("("):
            keywords: dict[str, Syntax] = {}
            items = self._items(")", keywords)
            return self._made("call", token.start, items, (normal_name(token.text), keywords))
        return self._made("name", token.start, value=normal_name(token.text))


def is_imaginary(texts: Iterable[str], let: Mapping[str, Any]) -> bool:
    """Whether a number such as 5j is in the texts, or in a `let` name that they use."""
    pending = list(texts)
    unread = {name: value for name, value in let.items() if isinstance(value, str)}
    if not any("j" in text for text in (*pending, *unread.values())):
        return False
    while pending:
        for match in TOKEN.finditer(plain_signs(pending.pop())):
            if (match["number"] or "").endswith("j"):
                return True
            if (name := normal_name(match["name"] or "")) in unread:
                pending.append(unread.pop(name))
    return False


def parse(text: str) -> Syntax:
    parser = Parser(text)
    result = parser.expression()
    parser.expect()
    return result


def parse_condition(text: str) -> tuple[Syntax, str | None, Syntax | None]:
    """Return a condition's equation, the word `on`, `at` or `elsewhere` after that, and the part that follows the
    word.
    """
    parser = Parser(text)
    equation = parser.expression()
    word = parser.take("on", "at", "elsewhere")
    part = parser.expression() if word in ("on", "at") else None
    parser.expect()
    return equation, word, part
