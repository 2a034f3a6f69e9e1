"""The LAPACK and BLAS routines that threads run side by side.

SciPy's usual wrappers hold the interpreter's lock, so that threads would take turns. Its Cython entries do not.
"""

import ctypes
import functools
from collections.abc import Callable
from types import ModuleType

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import cython_blas, cython_lapack

from pinnwright.arrays import Array

Argument = Array | bytes | int | float | ctypes.c_int


@functools.cache
def _routine(library: ModuleType, name: str, arguments: int) -> Callable[..., None]:
    entry = LowLevelCallable.from_cython(library, name)
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(entry.function, entry.signature.encode())
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def _pointer(argument: Argument) -> object:
    """Fortran takes every argument by its address."""
    match argument:
        case np.ndarray():
            assert argument.dtype == float and argument.flags.f_contiguous
            return argument.ctypes.data
        case int():
            return ctypes.byref(ctypes.c_int(argument))
        case float():
            return ctypes.byref(ctypes.c_double(argument))
        case ctypes.c_int():
            return ctypes.byref(argument)
    return argument


def _call(library: ModuleType, name: str, *arguments: Argument) -> None:
    _routine(library, name, len(arguments))(*map(_pointer, arguments))


def panel_width(columns: int) -> int:
    """As measured fastest."""
    return min(columns, 16 if columns < 350 else 32 if columns < 2000 else 64)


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
    sizes = rows, columns, int(triangular), panel
    _call(cython_lapack, "dtpqrt", *sizes, upper, columns, below, rows, reflectors, panel, work, status)
    assert not status.value
    return upper


def reduce_columns(upper: Array, below: Array) -> None:
    """The first steps of `stacked`, in place: as many as `upper`, which is wider than it is high, has rows.

    What is left to reduce is in the other columns of `below`.
    """
    (count, columns), rows = upper.shape, len(below)
    assert below.shape == (rows, columns) and 0 < count < columns and rows
    panel, status = min(panel_width(columns), count), ctypes.c_int()
    reflectors, work = np.empty((2, panel * columns))
    first = upper, count, below, rows
    _call(cython_lapack, "dtpqrt", rows, count, 0, panel, *first, reflectors, panel, work, status)
    sizes = rows, columns - count, count, 0, panel
    others = upper[:, count:], count, below[:, count:], rows
    _call(cython_lapack, "dtpmqrt", b"L", b"T", *sizes, below, rows, reflectors, panel, *others, work, status)
    assert not status.value


def add_square(normal: Array, rows: Array, factor: float = 1.0) -> None:
    """Add `factor` times rowsᵀ rows to the upper half of `normal`."""
    count, size = rows.shape
    assert normal.shape == (size, size)
    if rows.size:
        _call(cython_blas, "dsyrk", b"U", b"T", size, count, factor, rows, count, 1.0, normal, size)


def cholesky_rows(top: Array) -> bool:
    """Turn the first rows of a normal matrix into those of its factor R. False if they are not positive definite."""
    count, size = top.shape
    square, beside, status = top[:, :count], top[:, count:], ctypes.c_int()
    _call(cython_lapack, "dpotrf", b"U", count, square, count, status)
    if status.value:
        return False
    _call(
        cython_blas, "dtrsm", b"L", b"U", b"T", b"N", count, size - count, 1.0, square, count, beside, count
    )
    return True
