"""The backtests in a folder or a zip archive of tables. The two are read alike."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from ktdfin.backtests._backtest import Caveat
from ktdfin.backtests.tabular._headers import ROLES
from ktdfin.backtests.tabular._kind import kinds_named
from ktdfin.backtests.tabular._layouts import OWN_LAYOUT
from ktdfin.backtests.tabular._open import NOT_THE_ACCOUNT, SUMMARY_HINTS, is_of_the_account, open_sheet
from ktdfin.backtests.tabular._options import KINDS, ReadOptions
from ktdfin.backtests.tabular._sheet import Sheet, some
from ktdfin.backtests.tabular._symbols import is_ticker
from ktdfin.errors import DataError, UsageError
from ktdfin.market import Market
from ktdfin.tables import (
    TABLE_SUFFIXES,
    ArchiveError,
    Member,
    Table,
    Unpacked,
    is_date,
    is_hidden,
    listed,
    members_of,
    read_table,
)
from ktdfin.wording import Text, say

File: TypeAlias = Path | Member
Tree: TypeAlias = Mapping[PurePosixPath, File]

_SUFFIXES = (*TABLE_SUFFIXES, ".json", ".zip")
_LINES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json")
_NAV_BY_ITS_NAME = re.compile(
    r"(?:daily_?|每日)?(?:nav|equity(?:_?curve)?|(?:account|portfolio|total)_?values?|净值(?:曲线)?)", re.IGNORECASE
)
_SUMMARY = re.compile("|".join((*SUMMARY_HINTS.summaries, "result")), re.IGNORECASE)
_DEEPEST = 4  # folders
_MOST_OPENED = 20  # Of more tables than this, only those whose names say what they hold are opened.
_LARGE = 8 << 20  # bytes. What a larger text holds is told from its beginning.
_BEGINNING = 256 << 10


def tables_in(path: Path) -> Tree | None:
    """The tables of a folder or a zip archive, by their paths within it. None if `path` is neither."""
    files: dict[PurePosixPath, File]
    try:
        if path.is_dir():
            files = {PurePosixPath(file.relative_to(path).as_posix()): file for file in _files_under(path, _DEEPEST)}
        elif path.suffix.lower() == ".zip" and (members := members_of(path)):
            files = {member.path: member for member in members if len(member.path.parts) <= _DEEPEST + 1}
        else:
            return None
    except OSError as error:
        raise DataError(f"{path} cannot be opened ({error.strerror}). Check its permissions.") from None
    return {place: files[place] for place in sorted(files) if place.name.lower().endswith(_SUFFIXES)}


def _files_under(folder: Path, depth: int) -> list[Path]:
    files = []
    for entry in folder.iterdir():
        if is_hidden(entry.name):
            continue
        if entry.is_file():
            files.append(entry)
        elif depth and entry.is_dir() and not entry.is_symlink():
            with suppress(PermissionError):
                files += _files_under(entry, depth - 1)
    return files


def stem_of(file: File) -> str:
    return Path(file.name.removesuffix(".gz")).stem


def open_folder(folder: Path, tree: Tree, options: ReadOptions, market: Market | None) -> list[Sheet]:
    """A sheet for each backtest: the folder's own, or else those of the folders within it."""
    opened = _Folder(folder, options, market)
    is_flat = len({place.parent for place in tree}) == 1
    sheets = [] if is_flat else opened.backtests(tree, PurePosixPath())
    sheets = sheets or opened.backtests(tree, PurePosixPath(), is_last_resort=True)
    if not sheets:
        raise DataError(
            f"{folder} is no run of ktdfin, AI-Trader, StockBench or TradingAgents, and holds no table. "
            "Give a run's folder, or a file of trades, holdings, weights, ratings or NAV."
        )
    if len(sheets) == 1:
        sheets[0].name = folder.resolve().name.removesuffix(".zip")
    return sheets


class _Folder:
    """Opens each table at most once to learn what it holds, and without the options that describe the main one."""

    def __init__(self, path: Path, options: ReadOptions, market: Market | None) -> None:
        self.path = path
        self.options = options
        self.market = market
        self.plain = options.for_other_tables()
        self.glance = cache(self._glance)
        self.unreadable: dict[File, Text] = {}

    def backtests(self, tree: Tree, within: PurePosixPath, is_last_resort: bool = False) -> list[Sheet]:
        """Files that seem to be no backtest's are passed over, unless they are the last resort."""
        files = [file for place, file in tree.items() if place.parent == within]
        inner: dict[str, dict[PurePosixPath, File]] = {}
        for place, file in tree.items():
            if place.parent != within:
                inner.setdefault(place.relative_to(within).parts[0], {})[place] = file
        if files and (is_last_resort or self._holds_a_backtest(files)):
            sheet, used = self._own_backtest(files, within)
            _note_unread(sheet, [str(place.relative_to(within)) for place, file in tree.items() if file not in used])
            sheet.name = str(within)
            return [sheet]
        is_last_resort &= len(inner) == 1
        sheets = [each for name, part in inner.items() for each in self.backtests(part, within / name, is_last_resort)]
        if len(sheets) > 1 and all(map(self._is_a_part, inner)) and _continue_each_other(sheets, self.market):
            sheets = [_joined(sheets)]
            sheets[0].name = str(within)
        return sheets

    def _holds_a_backtest(self, files: list[File]) -> bool:
        for file in _candidates(files):
            sheet = self.glance(file)
            if sheet and (sheet.kind != "nav" or is_of_the_account(sheet)):
                return True
            # A table that is named for what it holds must say why it cannot be read.
            if not sheet and kinds_named(file.name) and not file.name.lower().endswith(".json"):
                return True
        return False

    def _is_a_part(self, name: str) -> bool:
        """Whether a name is that of a day or a ticker, as when a program is started for each decision."""
        return any(is_date(word) or is_ticker(word, self.market) for word in re.split(r"[_ ]", name) if word)

    def _own_backtest(self, files: list[File], within: PurePosixPath) -> tuple[Sheet, list[File]]:
        """The sheet to audit, with the tables of holdings and of value that state something about its account."""
        main, *parts = self._main_tables(files, within)
        sheet = self._open(main, self.options)
        used = [main, *parts]
        if parts:
            logs = [sheet, *(self._open(part, self.options) for part in parts)]
            if not _continue_each_other(logs, self.market):
                raise self._several(used, within)
            sheet = _joined(logs)
        others = {file: other for file in _candidates(files) if file not in used and (other := self.glance(file))}
        for kind in ("holdings", "nav") if sheet.kind == "trades" else ("nav",):
            found = [file for file, other in others.items() if other.kind == kind and is_of_the_account(other)]
            if kind == "holdings" and len(found) > 1:
                continue
            for file in sorted(found, key=lambda file: _rank_of_value(others[file])):
                sheet.companions.append(self._open(file, self.plain) if _is_large(file) else others[file])
                used.append(file)
        for file in files:
            if file in self.unreadable and file not in used and _NAV_BY_ITS_NAME.fullmatch(stem_of(file)):
                sheet.note_unchecked(file.name, self.unreadable[file])
            elif file not in used and sheet.kind == "trades" and (summary := _summary_in(file)):
                sheet.summaries.append(summary)
                used.append(file)
        return sheet, used

    def _main_tables(self, files: list[File], within: PurePosixPath) -> list[File]:
        """The most detailed table; or all the logs of decisions, which may be kept by day or by ticker."""
        if len(files) == 1:
            return files
        candidates = _candidates(files)
        for kind in [self.options.kind] if self.options.kind else KINDS:
            named = [file for file in candidates if kind in kinds_named(file.name)]
            if len(named) == 1 and (self.options.kind or kind == "trades"):
                return named
            sheets = {file: sheet for file in candidates if (sheet := self.glance(file))}
            found = [file for file in sheets if sheets[file].kind == kind]
            # A table that cannot be read must say why, and not give way to a less detailed one.
            if kind != "ratings" or not sheets:
                found += [file for file in named if file not in sheets]
            # vectorbt saves the same trades as orders and as round trips.
            found = [file for file in found if file not in sheets or not sheets[file].written] or found
            found = [file for file in found if not NOT_THE_ACCOUNT.search(file.name)] or found
            if kind == "ratings" and found and len(files) > _MOST_OPENED:
                found = [file for file in files if (sheet := self.glance(file)) and sheet.kind == kind] or found
            if kind == "nav" and len(found) > 1 and any(file in sheets and _is_known(sheets[file]) for file in found):
                found = [min(sheets.keys() & set(found), key=lambda file: _rank_of_value(sheets[file]))]
            if len(found) == 1 or (found and kind == "ratings"):
                return found
            if found:
                raise self._several(found, within)
        raise self._several(files, within)

    def _several(self, files: list[File], within: PurePosixPath) -> DataError:
        names = listed((file.name for file in files), 6)
        return DataError(f"{self.path / within} holds several tables: {names}. Name those to audit.")

    def _open(self, file: File, options: ReadOptions, data: bytes | None = None) -> Sheet:
        source = (
            file
            if data is None and isinstance(file, Path)
            else Unpacked(file.name, _read(file) if data is None else data)
        )
        folder = (file.path if isinstance(file, Member) else file).parent.name
        # A table without symbols may lie in a folder that is named after its ticker.
        is_named = bool(self.market and folder in self.market.columns)
        return open_sheet(source, f"{folder} {stem_of(file)}" if is_named else stem_of(file), options, self.market)

    def _glance(self, file: File) -> Sheet | None:
        """The table, or the beginning of a large one. None if it cannot be read."""
        try:
            beginning = _read(file, _BEGINNING) if _is_large(file) else None
            if beginning:
                beginning = beginning[: beginning.rfind(b"\n") + (2 if beginning.startswith(b"\xff\xfe") else 1)]
            return self._open(file, self.plain, beginning)
        except ArchiveError:
            raise
        except (DataError, UsageError) as error:
            self.unreadable[file] = error.message
        except OSError as error:
            self.unreadable[file] = f"{error.strerror}."
        return None


def _summary_in(file: File) -> Table | None:
    """A file such as summary.json, if it states the starting cash or the final value, in a column or in a row."""
    roles = {role: ROLES[role] for role in ("capital", "final_value")}
    if _SUMMARY.search(file.name) and not NOT_THE_ACCOUNT.search(file.name) and not _is_large(file):
        with suppress(DataError, OSError):
            table = read_table(Unpacked(file.name, _read(file)), {}, hints=SUMMARY_HINTS).with_roles(roles)
            if not any(map(table.has, roles)) and not any(map(NOT_THE_ACCOUNT.search, table.headers)):
                table = table.transposed().with_roles(roles)
            amounts = [table.numbers(role) for role in roles if table.has(role)]
            return table if amounts else None
    return None


def _candidates(files: list[File]) -> list[File]:
    if len(files) <= _MOST_OPENED:
        return files
    return ([file for file in files if kinds_named(file.name)] or files)[:_MOST_OPENED]


def _is_large(file: File) -> bool:
    size = file.stat().st_size if isinstance(file, Path) else file.entry.file_size
    return size > _LARGE and file.name.lower().endswith(_LINES)


def _read(file: File, most: int | None = None) -> bytes:
    if isinstance(file, Member):
        return file.read(most)
    with file.open("rb") as stream:
        return stream.read(most)


def _is_known(sheet: Sheet) -> bool:
    return sheet.layout is not OWN_LAYOUT


def _rank_of_value(sheet: Sheet) -> tuple[bool, bool, bool, int, str]:
    """Of several tables of value, the first is the account's own: in a known layout, named so, in money, and plain."""
    is_named = "nav" in kinds_named(sheet.name)
    return not _is_known(sheet), not is_named, not sheet.table.has("nav"), len(sheet.name), sheet.name


def _continue_each_other(sheets: list[Sheet], market: Market | None) -> bool:
    """Whether these are logs of decisions, no two of which rate one symbol at one time."""
    seen: set[tuple[object, str]] = set()
    for sheet in sheets:
        if sheet.kind != "ratings":
            return False
        own: set[tuple[object, str]] = set()
        for part in (sheet, *sheet.parts):
            times, symbols = part.times.tolist(), part.symbols(market)
            own.update(product(times, symbols) if part.tickers else zip(times, symbols, strict=True))
        if not seen.isdisjoint(own):
            return False
        seen |= own
    return True


def _joined(sheets: list[Sheet]) -> Sheet:
    first, *rest = (part for sheet in sheets for part in (sheet, *sheet.parts))
    for part in rest:
        part.parts = []
    first.parts = rest
    return first


def _note_unread(sheet: Sheet, names: list[str]) -> None:
    if names:
        note = say("These tables of the folder are not read: {names}.", names=some(names))
        remedy = say("To have holdings or a NAV checked, keep one table of each, named holdings and nav.")
        sheet.note(Caveat(note, remedy, doubt=False))
