"""What a user can say to settle what a file leaves open."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ktdfin.errors import UsageError


@dataclass(frozen=True)
class TableOptions:
    """Settings for the things that cannot always be guessed. `None` means "work it out from the file".

    Parameters
    ----------
    columns : mapping
        Role to header. Roles that a reader does not have are ignored, so one mapping can serve several files.
    date_order : "dmy" or "mdy"
        How to read 01/02/2024. Dates that start with a four-digit year never need it.
    decimal : "." or ","
        The decimal mark of numbers written as text.
    encoding : str
        Any text encoding that Python knows. A byte-order mark in the file overrides it.
    sheet : str
        The name of a workbook's sheet, or its position counted from 1.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.date_order not in (None, "dmy", "mdy"):
            raise UsageError(f"`--date-order` is {self.date_order!r}. Use dmy or mdy.")
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"`--decimal` is {self.decimal!r}. Use '.' or ','.")
        if self.encoding is not None:
            try:
                "a".encode(codecs.lookup(self.encoding).name)
            except (LookupError, ValueError):
                raise UsageError(
                    f"`--encoding` {self.encoding!r} is not a text encoding. Try utf-8, gbk, big5, utf-16 or cp1252."
                ) from None
