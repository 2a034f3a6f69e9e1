"""Solutions made from formulas, so that questions and pictures are tested apart from the solver."""

import functools
from dataclasses import dataclass

import numpy as np

import pinnwright as pw
from pinnwright.language.calculus import derivative
from pinnwright.language.evaluation import values
from pinnwright.problem.setting import Setting
from pinnwright.problem.spec import Spec
from pinnwright.verification.report import Uncertainty

SQUARE = "box(x=[0, 1], y=[0, 1])"


@dataclass(frozen=True)
class Formula:
    """A field given as text in the user's coordinates; a list of formulas is a bundle."""

    setting: Setting
    text: str

    def apply(self, rows):
        found = self.setting.scope.build(self.text)
        rows = rows.stretched(self.setting.frame.origin, self.setting.frame.scale)
        terms = {} if rows.zeroth is None else {(): rows.zeroth}
        for order, part in ((1, rows.first), (2, rows.diagonal)):
            terms |= {} if part is None else {(axis,) * order: c for axis, c in enumerate(part.T) if c.any()}
        terms |= {pair: rows.mixed[:, k] for k, pair in enumerate(rows.pairs)}
        applied = [
            sum(
                c * values(functools.reduce(derivative, axes, node), rows.points) for axes, c in terms.items()
            )
            for node in np.ravel(found)
        ]
        return np.reshape(applied, (*np.shape(found), len(rows)))


def solution_of(formula, domain=SQUARE, *, reference=None, spread="[0, 0]", pointwise=0.0, **keys):
    setting = Setting.of(Spec.checked(equation="laplace(u) = 0", domain=domain, **keys), read=None)
    uncertainty = Uncertainty(Formula(setting, spread), reference and Formula(setting, reference), pointwise)
    report = pw.Report("solved", "From a formula.", 0.0, 1e-6, title=setting.spec.title)
    return pw.Solution(setting, Formula(setting, formula), uncertainty, report)
