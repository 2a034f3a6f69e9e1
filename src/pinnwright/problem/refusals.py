"""What is said in the same words of one linear equation and of a coupled problem."""

from collections.abc import Sequence

from pinnwright.errors import ProblemError, quote
from pinnwright.language.nodes import Node, occurrences, order_of
from pinnwright.problem.conditions import Condition
from pinnwright.problem.setting import Setting


def refuse_high_order(node: Node, text: str, setting: Setting, most: int, what: str) -> None:
    if order_of([node]) > most:
        too_high = {leaf for leaf in occurrences("u", [node]) if len(leaf.value.axes) > most}
        part = setting.scope.culprit(node, lambda leaf: leaf in too_high) or text
        raise ProblemError(
            f"In {quote(text)}: {quote(part)} has a derivative of order above {most}. "
            f"{what} may have derivatives up to order {most}."
        )


def refuse_without_unknown(condition: Condition, setting: Setting) -> None:
    if condition.place != "periodic" and not condition.form.jacobian:
        raise ProblemError(f"{quote(condition.text)} says nothing about {quote(setting.spec.unknown)}.")


def refuse_both_ends(initial: Sequence[Condition]) -> None:
    if len({condition.location for condition in initial}) > 1:
        raise ProblemError("There are conditions at both the first and the last time. Keep those at one.")


def not_finite(text: str, part: str | None, place: str) -> ProblemError:
    return ProblemError(
        f"In {quote(text)}: {quote(part or text)} is not finite around {place}. "
        "Change the domain, or guard it with where(test, a, b)."
    )
