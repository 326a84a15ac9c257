"""Kenneth French's monthly percentiles of US market values, by which agents rank a company's size."""

import io
import re
import zipfile

import httpx
import pandas as pd

from ktdfin.serving.outside._delivery import Delivery

_ADDRESS = re.compile(r"mba\.tuck\.dartmouth\.edu/.*/ME_Breakpoints_CSV\.zip")
_ROW = re.compile(rb"^ *(\d{4})(0[1-9]|1[0-2]) *(,.*)$", re.MULTILINE)
_LARGEST_TABLE = 2**24  # bytes


def is_for_breakpoints(request: httpx.Request) -> bool:
    return _ADDRESS.fullmatch(request.url.host + request.url.path) is not None


def delivered_breakpoints(archive: bytes, delivery: Delivery) -> bytes:
    """The months that had ended, moved with the calendar. The header goes, since it dates the file."""
    with zipfile.ZipFile(io.BytesIO(archive)) as given:
        [name] = given.namelist()
        with given.open(name) as table:
            rows = _ROW.findall(table.read(_LARGEST_TABLE))
    lines = []
    for year, number, values in rows:
        month = pd.Period(year=int(year), month=int(number), freq="M")
        if delivery.admits(month.end_time.date()):
            lines.append((month + delivery.translation.whole_months).strftime("%Y%m").encode() + values)
    shown = io.BytesIO()
    with zipfile.ZipFile(shown, "w") as written:
        written.writestr(zipfile.ZipInfo(name), b"\n".join([b"ME breakpoints", *lines, b""]))
    return shown.getvalue()
