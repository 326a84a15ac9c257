"""The files of a zip archive, each unpacked only when it is read."""

import io
import lzma
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ktdfin.errors import DataError
from ktdfin.tables._raw import MAX_BYTES

_WORKBOOK_PARTS = frozenset(["xl/workbook.xml", "xl/workbook.bin", "content.xml"])
_UTF8_NAME = 0x800  # the flag of an entry whose name is in UTF-8
_ENTRY_MARK = b"PK\x01\x02"  # begins each entry in an archive's list of files
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError, ValueError, RuntimeError)


class ArchiveError(DataError):
    """An archive cannot be unpacked. Unlike a table that cannot be read, none of its files may be passed over."""


class Unpacked(NamedTuple):
    """A file in memory, which `read_table` reads like one on disk."""

    name: str
    data: bytes


@dataclass(frozen=True, eq=False)
class Member:
    """A file within an archive. `path` keeps its folders."""

    archive: Path | Unpacked
    entry: zipfile.ZipInfo
    path: PurePosixPath

    @property
    def name(self) -> str:
        return self.path.name

    def read(self, most: int | None = None) -> bytes:
        """The whole file, or its first so many bytes."""
        name = self.archive.name
        if most is None and self.entry.file_size > MAX_BYTES:
            raise DataError(f"{name} unpacks to more than {MAX_BYTES >> 30} GiB, the limit. Unpack it yourself.")
        try:
            with _opened(self.archive) as archive, archive.open(self.entry) as stream:
                return stream.read(self.entry.file_size + 1 if most is None else most)
        except _DAMAGE:
            raise _damaged(name) from None


def members_of(source: Path | Unpacked) -> list[Member] | None:
    """The files of a zip archive, without hidden ones. None for a workbook, or for anything that is no archive."""
    try:
        with _opened(source) as archive:
            if not _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
                return None
            entries = archive.infolist()
            for entry in entries:
                # A damaged length makes the later entries part of this one's comment, and zipfile does not count them.
                if _ENTRY_MARK in entry.extra + entry.comment:
                    raise zipfile.BadZipFile
                # Opening a file compares its two headers, so that a damaged name cannot hide it.
                with suppress(RuntimeError):  # A password or an unknown method matters only if the file is read.
                    archive.open(entry).close()
    except _DAMAGE:
        # A file on disk is read as a table next, and comes back here if it begins as an archive does.
        if isinstance(source, Unpacked) and source.name.lower().endswith(".zip"):
            raise _damaged(source.name) from None
        return None
    members = [Member(source, entry, _path_of(entry)) for entry in entries if not entry.is_dir()]
    return [each for each in members if each.name and not any(map(is_hidden, each.path.parts))]


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~")) or name in ("__MACOSX", "__pycache__")


def _damaged(name: str) -> ArchiveError:
    return ArchiveError(f"{name} is damaged, cut short or has a password. Copy it again, or give its unpacked folder.")


def _opened(source: Path | Unpacked) -> zipfile.ZipFile:
    return zipfile.ZipFile(io.BytesIO(source.data) if isinstance(source, Unpacked) else source)


def _path_of(entry: zipfile.ZipInfo) -> PurePosixPath:
    name = entry.filename
    if not entry.flag_bits & _UTF8_NAME:
        # Windows in China writes names in GBK, and macOS in UTF-8. Neither says so.
        written = name.encode("cp437", "replace")
        try:
            name = written.decode()
        except UnicodeDecodeError:
            name = written.decode("gb18030", "replace")
    return PurePosixPath(*(part for part in name.replace("\\", "/").split("/") if part != ".."))
