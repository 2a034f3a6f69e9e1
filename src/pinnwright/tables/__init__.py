"""CSV files to arrays, and interpolation."""

from pinnwright.tables.columns import read_columns
from pinnwright.tables.files import decode
from pinnwright.tables.reader import read_sheet
from pinnwright.tables.request import Reader, Request, aliases_of
from pinnwright.tables.sheet import Sheet
from pinnwright.tables.table import Table

__all__ = ["Reader", "Request", "Sheet", "Table", "aliases_of", "decode", "read_columns", "read_sheet"]
