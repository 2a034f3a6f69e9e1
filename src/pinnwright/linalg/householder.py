"""QR of a triangle with rows under it, by LAPACK's `dtpqrt`.

SciPy's usual wrapper holds the interpreter's lock, so that threads would take turns. Its Cython entry does not.
"""

import ctypes
import functools
from collections.abc import Callable

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import cython_lapack

from pinnwright.arrays import Array

ARGUMENTS = 12  # of `dtpqrt`, all of them pointers


def panel_width(columns: int) -> int:
    """As measured fastest."""
    return min(columns, 16 if columns < 350 else 32 if columns < 2000 else 64)


@functools.cache
def _dtpqrt() -> Callable[..., None]:
    entry = LowLevelCallable.from_cython(cython_lapack, "dtpqrt")
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(entry.function, entry.signature.encode())
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * ARGUMENTS)(address)


def stacked(upper: Array, below: Array, triangular: int = 0) -> Array:
    """R of a square upper triangle on top of more rows, the last `triangular` of which are a triangle too.

    Either array is overwritten if it is in Fortran's order.
    """
    upper, below = np.asfortranarray(upper, float), np.asfortranarray(below, float)
    rows, columns = below.shape
    assert upper.shape == (columns, columns) and upper.flags.writeable and below.flags.writeable
    if not below.size:
        return upper
    panel, status = panel_width(columns), ctypes.c_int()
    reflectors, work = np.empty((2, panel * columns))
    m, n, k, nb = (ctypes.byref(ctypes.c_int(size)) for size in (rows, columns, triangular, panel))
    a, b, t, w = (array.ctypes.data for array in (upper, below, reflectors, work))
    _dtpqrt()(m, n, k, nb, a, n, b, m, t, nb, w, ctypes.byref(status))
    assert not status.value
    return upper
