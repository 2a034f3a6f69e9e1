"""pinnwright's `GaussNewton`, on ScimBa's network. Its only other option is that points follow the residual."""

from measure import Trace
from parts import keys_of
from roster import HIDDEN

import pinnwright as pw


def run(problem: str, trace: Trace, seconds: float, seed: int) -> None:
    keys, build, solve = keys_of(problem), pw.Problem, pw.solve  # names import lazily
    keys.pop("exact", None)
    method = pw.GaussNewton(pw.Network(width=HIDDEN[trace.points.shape[1]]), sampling="residual")
    trace.start()
    trace.record(solve(build(**keys), method, tol=1e-12, max_seconds=seconds, seed=seed))
