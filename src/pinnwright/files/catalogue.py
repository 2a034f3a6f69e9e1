"""The objects that a file may hold, under names that never change.

An entry says how to build today's object, and under which keys the file keeps its arguments. To rename a
class, change its entry. To change its fields, give the class a new entry, and let the old entry's `build`
be a function from the old arguments to today's object. An entry of a released format is never removed.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from pinnwright.cells.atlas import Atlas
from pinnwright.cells.field import Polynomials
from pinnwright.cells.transient.motion import Motion
from pinnwright.cells.transient.slabs import Slab, Slabs
from pinnwright.fields.composite import Expansion, Materials, Smoothed, Unfitted, Unknowns, Windows
from pinnwright.files.released.mosaic import Bent, ComplexSeries, Mosaic, Wedge
from pinnwright.files.released.similarity import Film, Onsets, Quarter
from pinnwright.geometry.drawn import Loops, Solid
from pinnwright.geometry.implicit import Implicit
from pinnwright.geometry.shapes import Box, Combination, Ellipsoid, Polygon, Sphere
from pinnwright.geometry.solids import Prism, Turned
from pinnwright.geometry.surfaces import Contour, Quadric
from pinnwright.geometry.triangles import Triangles
from pinnwright.geometry.walls import Wall
from pinnwright.language.evaluation import Program
from pinnwright.networks.training import ansatzes, kernels
from pinnwright.networks.training.networks import Perceptron
from pinnwright.networks.training.trial import TrialField, TrialForm
from pinnwright.networks.units import sparse
from pinnwright.networks.units.bases import Lattice, Monomials, Product, Radial
from pinnwright.networks.units.characteristics import Kinks, RidgeLattice
from pinnwright.networks.units.corners import Octant
from pinnwright.networks.units.layers import Layers
from pinnwright.networks.units.moving import Separable, Waves
from pinnwright.networks.units.powers import Powers
from pinnwright.problem.constants import Readings
from pinnwright.problem.setting import Frame
from pinnwright.tables import Sheet, Table
from pinnwright.verification.report import Neighbours, Uncertainty


class Entry(NamedTuple):
    build: Callable[..., Any]
    keys: str  # of its first arguments, in order, parted by spaces; any others only serve messages


def _neighbours(names: Any, values: Any, frames: Any, fields: Any, roots: Any, slack: Any) -> Neighbours:
    """Format 2 gave the errors in the constants' own units."""
    steps = (values[1:] - values[0]).diagonal()
    return Neighbours(names, values.tolist(), frames, fields, roots / steps[:, None], slack / abs(steps))


FORMAT_1 = {
    "sheet": Entry(Sheet, "source names values"),
    "table": Entry(Table, "sheet"),
    "frame": Entry(Frame, "origin scale"),
    "program": Entry(Program, "steps outputs"),
    "uncertainty": Entry(Uncertainty, "spread reference pointwise"),
    # Shapes
    "box": Entry(Box, "low high names periodic"),
    "ellipsoid": Entry(Ellipsoid, "centre semi_axes"),
    "polygon": Entry(Polygon, "vertices"),
    "sphere": Entry(Sphere, "ambient"),
    "combination": Entry(Combination, "operator left right"),
    "implicit": Entry(Implicit, "function origin scale"),
    "wall": Entry(Wall, "origin square linear constant"),
    # Fields
    "expansion": Entry(Expansion, "bases coefficients"),
    "materials": Entry(Materials, "shapes fields"),
    "windows": Entry(Windows, "breaks fields"),
    # Units
    "lattice": Entry(Lattice, "axes centre step index"),
    "ridge-lattice": Entry(RidgeLattice, "direction lattice"),
    "powers": Entry(Powers, "axes centre turn cut terms kept"),
    "product": Entry(Product, "left right"),
    "radial": Entry(Radial, "axes centres widths powers"),
    "monomials": Entry(Monomials, "axes centre exponents"),
    "layers": Entry(Layers, "wall rates both_sides"),
    "octant": Entry(Octant, "vertex scale angles"),
    "kinks": Entry(Kinks, "weights biases powers"),
    "onsets": Entry(Onsets, "wall start diffusivity terms"),
    "film": Entry(Film, "wall start diffusivity coefficient"),
    "quarter": Entry(Quarter, "walls start diffusivities"),
    "modes": Entry(sparse.Modes, "centre half parameter periodic"),
    "profile": Entry(sparse.Profile, "square linear constant"),
    "sparse": Entry(sparse.Sparse, "modes axes degrees profile powers"),
    "waves": Entry(Waves, "weights"),
    "separable": Entry(Separable, "modes weights"),
    # The papers' methods
    "trial form": Entry(TrialForm, "origin scale magnitude ansatz angles zoom"),
    "trial field": Entry(TrialField, "form model constants shift"),
    "perceptron": Entry(Perceptron, "weights biases gains signs activation"),
    "dirichlet interval": Entry(ansatzes.DirichletInterval, "a b left right powers"),
    "mixed interval": Entry(ansatzes.MixedInterval, "a b slope value power"),
    "neumann interval": Entry(ansatzes.NeumannInterval, "a b left right powers"),
    "dirichlet region": Entry(ansatzes.DirichletRegion, "round centre radii lifting"),
    "kernel expansion": Entry(kernels.KernelExpansion, "kernel centres coefficients"),
    "matern kernel": Entry(kernels.MaternKernel, "smoothness length"),
    "tangent kernel": Entry(kernels.TangentKernel, "depth activation variance"),
    "two-layer kernel": Entry(kernels.TwoLayerKernel, "outer inner bias"),
    "empirical kernel": Entry(kernels.EmpiricalKernel, "network"),
}
FORMAT_2 = {
    "quadric": Entry(Quadric, "origin square linear constant"),
    "contour": Entry(Contour, "implicit"),
    "atlas": Entry(Atlas, "lows highs axes positions children surfaces slots keys cells"),
    "series": Entry(ComplexSeries, "powers parts"),
    "bent": Entry(Bent, "powers parts metric"),
    "wedge": Entry(Wedge, "powers parts"),
    "mosaic": Entry(
        Mosaic, "atlas centres halves degrees smooth series counts kinds points turns alongs singular"
    ),
    "slab": Entry(Slab, "start end mosaic profiles"),
    "slabs": Entry(Slabs, "slabs"),
    "unknowns": Entry(Unknowns, "fields"),
    "neighbours": Entry(_neighbours, "names values frames fields roots slack"),
    "readings": Entry(Readings, "quantity points values noise fitted"),
    "prism": Entry(Prism, "base low high"),
    "turned": Entry(Turned, "part matrix shift"),
    "ridge": Entry(sparse.Ridge, "square linear constant squeeze"),
    "directions": Entry(sparse.ObliqueModes, "centre half parameter periodic matrix squeeze"),
    "oblique": Entry(sparse.Oblique, "directions axes degrees"),
    "unfitted": Entry(Unfitted, ""),
}
FORMAT_3 = {
    "step": Entry(Slab, "start end mosaic profiles motion"),
    "smoothed": Entry(Smoothed, "fields steps"),
    "errors": Entry(Uncertainty, "spread reference pointwise wider"),
    "motion": Entry(Motion, "start edges velocities"),
    "data": Entry(Sheet, "source names values faceting"),
    "network": Entry(Perceptron, "weights biases gains signs activation waves"),
    "loops": Entry(Loops, "controls weights"),
    "triangles": Entry(Triangles, "corners"),
    "solid": Entry(Solid, "surface"),
    "depth": Entry(sparse.Depth, "square linear constant"),
    "logarithmic": Entry(sparse.Logarithmic, "square linear constant pole"),
    "nearby solutions": Entry(Neighbours, "names values frames fields roots slack"),
    "polynomials": Entry(
        Polynomials, "atlas centres matrices degree coefficients walled wall_gradients corners"
    ),
}
SAVED = FORMAT_1 | FORMAT_2 | FORMAT_3


def as_they_are(*classes: type) -> dict[str, Entry]:
    """Entries under today's names, for a file that lasts for one version only."""
    return {cls.__name__: Entry(cls, " ".join(arguments_of(cls))) for cls in classes}


def arguments_of(cls: type) -> list[str]:
    """The attributes that an object is built from."""
    return list(inspect.signature(cls).parameters)
