"""Users' tables as they really save them. Callers name roles and header spellings; nothing here knows finance."""

from ktdfin.tables._dates import Stamps, is_date
from ktdfin.tables._delimited import SECTION
from ktdfin.tables._encoding import decode
from ktdfin.tables._headers import Hints, columns_option, has_header
from ktdfin.tables._options import TableOptions
from ktdfin.tables._raw import listed, shown
from ktdfin.tables._read import TABLE_SUFFIXES, Unpacked, read_table, unpack
from ktdfin.tables._table import Table

__all__ = [
    "SECTION",
    "TABLE_SUFFIXES",
    "Hints",
    "Stamps",
    "Table",
    "TableOptions",
    "Unpacked",
    "columns_option",
    "decode",
    "has_header",
    "is_date",
    "listed",
    "read_table",
    "shown",
    "unpack",
]
