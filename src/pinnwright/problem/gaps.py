"""The guard against a gap between two parts of a shape that is too narrow to be seen.

A face is a wall if the shape lies on one side of it only, as steps of `PROBE` tell. Across a narrower gap, both steps
land in the shape, and every method would solve the problem in which the two parts touch.
"""

from __future__ import annotations

import numpy as np

from pinnwright.geometry.outline import PROBE
from pinnwright.geometry.panels import Panels, joined
from pinnwright.problem.setting import Setting

# Points on each face, and on all of them together. A gap must hold two, since two round parts may touch at one.
ON_A_FACE, ON_ALL, LEAST = 64, 8000, 2
CLOSED = 1e-13  # in unit coordinates: a narrower gap may be the rounding of some turns and sums


def narrow_gaps(setting: Setting) -> list[str]:
    """Return a doubt if some face has the shape on both sides of it, but for a gap that is more than rounding.

    A drawn part is left alone, since its file may round it by more than such a gap.
    """
    shape = setting.body.shape
    if len(shape.primitives) == 1 or setting.is_drawn:
        return []
    faces = [face for part in shape.primitives for face in part.faces()]
    count = np.clip(ON_ALL / len(faces), 2 * LEAST, ON_A_FACE)
    samples = [Panels.whole(face).sample(count) for face in faces]
    owners = np.repeat(np.arange(len(faces)), [len(own.points) for own in samples])
    points, _, normals = joined(samples)
    for step, is_filled in (PROBE, True), (CLOSED + setting.frame.clearance, False):
        sides = shape.level(np.concatenate([points - step * normals, points + step * normals])) < 0
        some = sides.reshape(2, -1).all(axis=0) == is_filled
        points, normals, owners = points[some], normals[some], owners[some]
        if np.bincount(owners, minlength=1).max() < min(LEAST, shape.dim):
            return []
    place = setting.describe(setting.padded(points[owners == np.bincount(owners).argmax()])[0])
    return [
        f"The shape has a gap near {place} that is under {PROBE:.0e} of its size, and was solved as if that were "
        "closed. Make the two sides meet exactly, or widen the gap. In the plane, `segment` cuts a slit."
    ]
