"""What an experiment returns, and how that is written as figures and numbers."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pinnwright.arrays import Array

PANEL_INCHES = (4.6, 3.3)
DOTS_PER_INCH = 90
LEGEND_ROWS = 6  # a longer legend takes two columns


@dataclass(frozen=True, eq=False)
class Trace:
    label: str
    x: Array
    y: Array
    style: str = "-"  # a Matplotlib format
    band: Array | None = None  # half the height of a shaded band about y


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    x_label: str
    y_label: str
    curves: list[Trace] = field(default_factory=list)
    logarithmic: str = "y"  # the axes that are


@dataclass(frozen=True, eq=False)
class ExperimentResult:
    figures: dict[str, list[Panel]]  # by file name
    findings: dict[str, float]
    sizes: str  # what was run, and where that is smaller than the paper's


@dataclass(frozen=True)
class Experiment:
    summary: str
    run: Callable[[bool], ExperimentResult]  # given whether to use the full sizes


def slope(x: Array, y: Array) -> float:
    """Return the slope of the straight line through log y against log x."""
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])


def write(name: str, result: ExperimentResult, out: Path) -> list[Path]:
    """A PNG for each figure, then one JSON file with the findings and every plotted number."""
    files = [_draw(panels, out / f"{figure}.png") for figure, panels in result.figures.items()]
    figures = {figure: [_numbers(panel) for panel in panels] for figure, panels in result.figures.items()}
    findings = dict(zip(result.findings, _strict(list(result.findings.values())), strict=True))
    numbers = out / f"{name}.json"
    record = {"experiment": name, "sizes": result.sizes, "findings": findings, "figures": figures}
    numbers.write_text(json.dumps(record, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    return [*files, numbers]


def _strict(values: Array) -> list[float | None]:
    return [float(value) if np.isfinite(value) else None for value in values]


def _numbers(panel: Panel) -> dict[str, object]:
    curves = {
        c.label: {"x": _strict(c.x), "y": _strict(c.y)}
        | ({} if c.band is None else {"band": _strict(c.band)})
        for c in panel.curves
    }
    return {"title": panel.title, "x": panel.x_label, "y": panel.y_label, "curves": curves}


def _draw(panels: list[Panel], path: Path) -> Path:
    from matplotlib.figure import Figure

    figure = Figure((PANEL_INCHES[0] * len(panels), PANEL_INCHES[1]), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for curve in panel.curves:
            (line,) = axes.plot(curve.x, curve.y, curve.style, label=curve.label, linewidth=1.2, markersize=3)
            if curve.band is not None:
                low, high = curve.y - curve.band, curve.y + curve.band
                axes.fill_between(curve.x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        scales = {f"{axis}scale": "log" for axis in panel.logarithmic}
        axes.set(xlabel=panel.x_label, ylabel=panel.y_label, **scales)
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        axes.set_title(panel.title, fontsize=10)
        axes.legend(fontsize=7, ncols=2 if len(panel.curves) > LEGEND_ROWS else 1, framealpha=0.6)
    figure.savefig(path, dpi=DOTS_PER_INCH)
    return path
