"""The experiments of both papers, as figures and their numbers."""

from dataclasses import dataclass
from pathlib import Path

from pinnwright.arrays import own_jax_settings
from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.theory.experiments import cheng_chen_lin, luo_yang
from pinnwright.theory.experiments.results import Experiment, write

__all__ = ["EXPERIMENTS", "reproduce"]

EXPERIMENTS = {
    "shallow-limit": Experiment(
        "Cheng, Chen and Lin, Figures 1 to 3: wide networks approach the kernel flow",
        cheng_chen_lin.shallow_limit,
    ),
    "deep-limit": Experiment("Cheng, Chen and Lin, Figure 4: the same at depth 4", cheng_chen_lin.deep_limit),
    "ring": Experiment("Cheng, Chen and Lin, Figure 5: Poisson's equation on the ring", cheng_chen_lin.ring),
    "negative-example": Experiment(
        "Cheng, Chen and Lin, Figure 6: a problem on which training is inconsistent",
        cheng_chen_lin.negative_example,
    ),
    "torus": Experiment("Cheng, Chen and Lin, Figure 7: the loss on the 3-torus", cheng_chen_lin.torus),
    "stopping-time": Experiment(
        "Cheng, Chen and Lin, Theorem 3.7: T = N^α against cross-validation", cheng_chen_lin.stopping_time
    ),
    "unbounded-source": Experiment(
        "Cheng, Chen and Lin, example H.2: consistent, and ever slower", cheng_chen_lin.unbounded_source
    ),
    "linear-convergence": Experiment(
        "Luo and Yang, Theorem 3.1: the gradient flow and its envelope", luo_yang.linear_convergence
    ),
    "generalisation-gap": Experiment(
        "Luo and Yang, Theorem 3.2 and Lemma 5.2: the gap against n and d", luo_yang.generalisation_gap
    ),
    "approximation-rate": Experiment(
        "Luo and Yang, Proposition 5.1: the risk falls as 1/N", luo_yang.approximation_rate
    ),
    "path-penalty": Experiment("Luo and Yang, Theorem 3.3: the effect of the penalty", luo_yang.path_penalty),
}


@dataclass(frozen=True)
class Reproduction:
    """What one experiment found and wrote. It prints as a short report."""

    name: str
    sizes: str
    findings: dict[str, float]
    files: list[Path]

    def __str__(self) -> str:
        lines = [f"sizes: {self.sizes}", *(f"{what}: {value:.4g}" for what, value in self.findings.items())]
        return "\n  ".join([self.name, *lines, *(f"wrote {file}" for file in self.files)])


@own_jax_settings()
def reproduce(name: str, out: Path | str, full: bool = False) -> Reproduction:
    """Run one experiment, and write its figures and numbers in `out`. `full` uses the paper's sizes."""
    if name not in EXPERIMENTS:
        raise ProblemError(f"The experiment {quote(name)} is an unknown name.{suggest(name, EXPERIMENTS)}")
    Path(out).mkdir(parents=True, exist_ok=True)
    result = EXPERIMENTS[name].run(full)
    return Reproduction(name, result.sizes, result.findings, write(name, result, Path(out)))
