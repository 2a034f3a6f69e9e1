"""CSV files to arrays, and interpolation."""

from pinnwright.tables.files import decode
from pinnwright.tables.reader import read_sheet
from pinnwright.tables.sheet import Reader, Request, Sheet
from pinnwright.tables.table import Table

__all__ = ["Reader", "Request", "Sheet", "Table", "decode", "read_sheet"]
