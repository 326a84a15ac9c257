"""Users' tables as they really save them. Callers name roles and header spellings; nothing here knows finance."""

from ktdfin.tables._archives import ArchiveError, Member, Unpacked, is_hidden, members_of
from ktdfin.tables._dates import Stamps, is_date
from ktdfin.tables._delimited import SECTION
from ktdfin.tables._encoding import decode
from ktdfin.tables._headers import Hints, columns_option, has_header
from ktdfin.tables._options import TableOptions
from ktdfin.tables._raw import listed, shown
from ktdfin.tables._read import TABLE_SUFFIXES, read_table
from ktdfin.tables._table import Table

__all__ = [
    "SECTION",
    "TABLE_SUFFIXES",
    "ArchiveError",
    "Hints",
    "Member",
    "Stamps",
    "Table",
    "TableOptions",
    "Unpacked",
    "columns_option",
    "decode",
    "has_header",
    "is_date",
    "is_hidden",
    "listed",
    "members_of",
    "read_table",
    "shown",
]
