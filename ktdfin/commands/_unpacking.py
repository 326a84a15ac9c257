"""Auditing a pack again. A pack is input: it names no file outside itself, and no option that calls out."""

import math
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ktdfin.auditing import QUESTIONS
from ktdfin.commands._market import MarketSource, load_market
from ktdfin.commands._provenance import PATH_KEYWORDS, digest_of
from ktdfin.commands._reading import ReadingKeywords
from ktdfin.errors import DataError, UsageError
from ktdfin.market import Market, cut, read_snapshot, write_snapshot
from ktdfin.storage import read_json, read_manifest
from ktdfin.wording import Text, say

FORMAT = 1
KIND = "ktdfin pack"
MANIFEST = "pack.json"
RESULTS = "results"
PRICES = "prices.parquet"

_ALLOWED = {
    "sources", "arms", "name", "recall", "replay", "probe", "universe", "tried", "cutoff", "model_free", "live",
    "effect", "benchmark", *ReadingKeywords.__annotations__,
} - {"fetch"}  # fmt: skip
_MOST_BYTES = 16 << 30
_ROUNDING = 1e-6


@dataclass(frozen=True)
class OpenPack:
    """The `keywords` for `audit`, and the contents of the author's ``audit.json``."""

    keywords: dict[str, Any]
    original: dict[str, Any]
    same_prices: bool

    def compare(self, results: Mapping[str, Any]) -> tuple[bool, Text]:
        """Whether an audit has the author's numbers, and the sentence that says so."""
        differences = list(_differences(_figures(self.original), _figures(results), ""))
        if not differences:
            return True, say("The verdicts and figures are the same as those in the pack.")
        values = {"n": len(differences), "first": differences[0]}
        if self.same_prices:
            return False, say("Figures that differ from the pack's: {n:,}. The first is {first}.", **values)
        return False, say(
            "These are not the author's prices. Figures that differ from the pack's: {n:,}. The first is {first}.",
            **values,
        )


def is_pack(path: Path) -> bool:
    """A pack's archive, or the folder that it unpacks to."""
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        try:
            with zipfile.ZipFile(path) as archive:
                return {MANIFEST, f"{RESULTS}/report.html"} <= set(archive.namelist())
        except zipfile.BadZipFile:
            return False
    return (path / MANIFEST).is_file() and (path / RESULTS).is_dir()


@contextmanager
def opened_pack(path: Path, market: MarketSource | None) -> Iterator[OpenPack]:
    """The pack in a temporary folder, with the reviewer's `market` wherever prices were left out."""
    with tempfile.TemporaryDirectory(prefix="ktdfin-") as temporary:
        root = Path(temporary, "pack")
        _unpack(path, root)
        manifest = read_manifest(root / MANIFEST, FORMAT)
        try:
            for name, digest in manifest["files"].items():
                if not _inside(root, name).is_file() or digest_of(root / name) != digest:
                    raise DataError(f"{name} in {path} is missing or was changed. Ask the author for the pack again.")
            if manifest["audit"] is None:
                raise UsageError(f"{path} holds nothing that can be audited again. Its README.txt says what made it.")
            keywords = _keywords(manifest["audit"], root)
            prices, same_prices = _prices(manifest, root, market)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise DataError(f"{MANIFEST} in {path} is damaged ({error!r}). Ask the author for it again.") from error
        yield OpenPack(keywords | {"market": prices}, read_json(root / RESULTS / "audit.json"), same_prices)


def _unpack(path: Path, root: Path) -> None:
    if path.is_dir():
        shutil.copytree(path, root, symlinks=True)
        return
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MOST_BYTES:
                raise DataError(f"{path} unpacks to more than {_MOST_BYTES >> 30} GiB. Unpack it, and give the folder.")
            archive.extractall(root)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DataError(f"{path} is damaged ({error}). Download it again.") from error


def _inside(root: Path, name: str) -> Path:
    if not (root / name).resolve().is_relative_to(root.resolve()):
        raise ValueError(f"{name} is outside the pack")
    return root / name


def _keywords(stored: Mapping[str, Any], root: Path) -> dict[str, Any]:
    def value_of(value: Any, keyword: str) -> Any:
        if isinstance(value, list):
            return [value_of(item, keyword) for item in value]
        if isinstance(value, dict) and keyword in PATH_KEYWORDS:
            return _inside(root, value["path"])
        if isinstance(value, str) and keyword in PATH_KEYWORDS and {"/", "\\", "~"} & set(value):
            raise ValueError(f"{value} is outside the pack")
        return value

    if not stored.keys() <= _ALLOWED:
        raise ValueError(f"it sets {min(stored.keys() - _ALLOWED)}")
    return {keyword: value_of(value, keyword) for keyword, value in stored.items()}


def _prices(manifest: Mapping[str, Any], root: Path, given: MarketSource | None) -> tuple[Market | None, bool]:
    """The market for `audit`, and whether it is the author's. The folders that stored a market get it back."""
    described = manifest["market"]
    if given is None and (root / PRICES).is_file():
        return read_snapshot(root / PRICES), True
    if described is None:
        return (None, True) if given is None else (load_market(given), False)
    if given is None:
        first, last = described["span"]
        raise UsageError(
            f"The pack has no prices, since they may belong to a vendor. Give `--market` the bars of "
            f"{described['name']} from {first} to {last}."
        )
    market = load_market(given)
    for name, span in manifest["stored_markets"].items():
        write_snapshot(_between(market, span), _inside(root, name))
    market = _between(market, described["span"])
    return market if described["given"] else None, market.fingerprint() == described["fingerprint"]


def _between(market: Market, span: list[str]) -> Market:
    """The reviewer's copy of the prices may have been fetched later, or reach further back."""
    first, last = np.array(span, "datetime64[D]")
    rows = market.periods(first, last)
    if not rows:
        raise UsageError(f"{market.name} has no bars from {first} to {last}. Give the `--market` of the pack.")
    return market if len(rows) == len(market.times) else cut(market, rows)


def _figures(results: Mapping[str, Any]) -> dict[str, Any]:
    """What a reviewer would quote. Names are left out, since they may hold paths."""
    answers = [
        {
            question: {key: verdict[question][key] for key in ("status", "effect", "low", "high")}
            for question in QUESTIONS
        }
        for verdict in results["verdicts"]
    ]
    claims = [{key: claim[key] for key in ("claimed", "left", "left_low", "left_high")} for claim in results["claims"]]
    measured = ("metrics", "attribution", "attribution_extended")
    backtests = [{key: backtest[key] for key in measured} for backtest in results["backtests"]]
    return {"verdicts": answers, "claims": claims, "backtests": backtests}


def _differences(theirs: Any, ours: Any, where: str) -> Iterator[str]:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in filter(ours.__contains__, theirs):
            yield from _differences(theirs[key], ours[key], f"{where}.{key}".lstrip("."))
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for at, pair in enumerate(zip(theirs, ours, strict=True)):
            yield from _differences(*pair, f"{where}[{at}]")
    elif isinstance(theirs, float) and isinstance(ours, float):
        if not math.isclose(theirs, ours, rel_tol=_ROUNDING, abs_tol=_ROUNDING):
            yield f"{where}: {theirs:.6g} → {ours:.6g}"
    elif theirs != ours:
        yield where if isinstance(theirs, list | dict) else f"{where}: {theirs} → {ours}"
