"""Writing a pack. `docs/reports.md` describes what it holds."""

import io
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from ktdfin.commands._market import MarketSource, load_market
from ktdfin.commands._provenance import digest_of, files_in, is_python_object
from ktdfin.commands._reading import read_backtests
from ktdfin.commands._unpacking import FORMAT, KIND, MANIFEST, PRICES, RESULTS
from ktdfin.commands.audit import audit
from ktdfin.commands.demo import DEMO_RUNS
from ktdfin.errors import DataError, UsageError
from ktdfin.market import Market, read_snapshot, write_snapshot
from ktdfin.report import RESULT_JSON, VERSION, text_without_keys
from ktdfin.storage import read_json, write_json, write_text, writing

_SNAPSHOT = "market.parquet"
_START = 4096  # bytes that hold a file's header
_KEY_FILES = ("*.pem", "*.key", "*.p12", "*.env", "*credential*", "*secret*", "id_rsa*", "id_ed25519*")
# Where users and the known systems keep bars, and where `verify` keeps vendors' replies. Of StockBench's
# cache, only the folder llm is its own.
_PRICE_FILES = (
    "*/bars.*", "*/prices.*", "*/data_cache/*", "*/storage/parquet/*", "*/storage/cache/[!l]*", "*merged*.jsonl",
    "*/daily_prices_*", "*-yfin-data-*", "results/vendors/*",
)  # fmt: skip
_OPTIONS_OF_A_RUN = ("cutoff", "model_free", "effect", "exposures")
# A reviewer's audit calls no model and downloads nothing.
_NOT_REPEATED = ("market", "judge", "fetch")
_README = """This is a result of ktdfin {version}, with the files that it was made from.

Open {results}/report.html to read it. {manifest} has the SHA-256 of every file.

{how}
"""


@dataclass
class _Draft:
    """The pack as a folder. `spans` has the first and last day of each stored market that was left out."""

    root: Path
    with_prices: bool
    skipped: tuple[Path, ...]
    spans: dict[str, list[str]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    market: Market | None = None

    def add(self, source: Path, name: str) -> None:
        for part in files_in(source) if source.is_dir() else [""]:
            path = source / part
            packed = f"{name}/{part}" if part else name
            if part and not self._keeps(path, packed):
                self.left_out.append(packed)
                continue
            (self.root / packed).parent.mkdir(parents=True, exist_ok=True)
            (self.root / packed).write_bytes(self._cleaned(path.read_bytes(), packed))
        if source.is_dir():
            # A run of `verify` counts as finished only with its folder of results, which may be empty.
            for folder in (source, *source.glob("runs/**/out")):
                (self.root / name / folder.relative_to(source)).mkdir(parents=True, exist_ok=True)

    def _keeps(self, path: Path, packed: str) -> bool:
        if any(map(path.resolve().is_relative_to, self.skipped)) or not self._may_hold(packed):
            return False
        # The bars that were written for an agent are made again from the key beside them.
        if any(folder.name == "data" and (folder.parent / "key.json").is_file() for folder in path.parents):
            return False
        if self.with_prices:
            return True
        if path.name == _SNAPSHOT:
            stored = read_snapshot(path)
            if not stored.simulated:
                self.spans[packed] = [str(stored.days[0]), str(stored.days[-1])]
                self.market = self.market or stored
            return stored.simulated
        return not _holds_bars(path)

    def _may_hold(self, packed: str) -> bool:
        *folders, name = packed.lower().split("/")
        if any(part.startswith(".") for part in (*folders, name)) or any(fnmatch(name, each) for each in _KEY_FILES):
            return False
        return self.with_prices or not any(fnmatch(packed.lower(), pattern) for pattern in _PRICE_FILES)

    def _cleaned(self, data: bytes, packed: str) -> bytes:
        if packed.lower().endswith(".zip") and zipfile.is_zipfile(io.BytesIO(data)):
            return self._cleaned_archive(data, packed)
        if b"\0" in data:
            return data
        return text_without_keys(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def _cleaned_archive(self, data: bytes, packed: str) -> bytes:
        cleaned = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(cleaned, "w") as new:
            for entry in old.infolist():
                name = f"{packed}/{entry.filename}"
                if self._may_hold(name):
                    new.writestr(entry, self._cleaned(old.read(entry), name))
                else:
                    self.left_out.append(name)
        return cleaned.getvalue()


def _holds_bars(path: Path) -> bool:
    """Whether a file of any name begins as a table of bars does, or as a download from Alpha Vantage."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        with suppress(ValueError, OSError):
            return _names_high_and_low(" ".join(pq.read_schema(path).names))
    if suffix not in (".csv", ".tsv", ".json"):
        return False
    with path.open("rb") as file:
        start = file.read(_START)
    if suffix == ".json":
        return b'"Meta Data"' in start
    header = start.partition(b"\n")[0]
    return any(_names_high_and_low(header.decode(encoding, "ignore")) for encoding in ("utf-8", "gb18030"))


def _names_high_and_low(header: str) -> bool:
    return all(re.search(name, header.lower()) for name in (r"\bhigh\b|最高", r"\blow\b|最低"))


def write_pack(folder: Path, target: Path, given_market: MarketSource | None, with_prices: bool) -> None:
    if target.suffix.lower() != ".zip":
        raise UsageError(f"`--out` is {target}. Give a name that ends in .zip.")
    name, provenance = _result_in(folder)
    options = provenance["options"]
    located = {each["path"]: _locate(each, folder) for each in provenance["inputs"]}
    market_source = given_market if given_market is not None else _market_source(options.get("market"), folder)
    skipped = [target.resolve()]
    # A folder that holds the backtests as well as the prices is not skipped whole.
    if isinstance(market_source, Path) and not _holds_any(market_source, [folder, *located.values()]):
        skipped.append(market_source.resolve())

    with tempfile.TemporaryDirectory(prefix="ktdfin-") as temporary:
        draft = _Draft(Path(temporary, "pack"), with_prices, tuple(skipped))
        draft.add(folder, RESULTS)
        names = {}
        for number, (typed, path) in enumerate(located.items(), 1):
            # An agent may be named after its file or that file's folder.
            names[typed] = "/".join(["inputs", str(number), *(part.lstrip(".") for part in path.parts[1:][-2:])])
            draft.add(path, names[typed])

        again = _audit_options(provenance, folder, names) if name == "audit.json" else None
        market = _market_for(provenance, market_source, draft, located)
        # A run is audited on the market that it stored, unless another was given.
        is_given = not _made_by_a_run(provenance) and ("market" in options or not draft.market)
        manifest: dict[str, Any] = {
            "format": FORMAT,
            "kind": KIND,
            "version": VERSION,
            "audit": again,
            "market": market and _described(market, is_given),
            "stored_markets": draft.spans,
            "left_out": draft.left_out,
        }
        if market and (with_prices or market.simulated) and not _made_by_a_run(provenance):
            write_snapshot(market, draft.root / PRICES)
        lacking = market if market and not (with_prices or market.simulated) else None
        write_text(draft.root / "README.txt", _readme(target, provenance, again is not None, lacking))
        manifest["files"] = {part: digest_of(draft.root / part) for part in files_in(draft.root)}
        write_json(draft.root / MANIFEST, manifest)

        archive = Path(shutil.make_archive(str(draft.root), "zip", draft.root))
        if again is not None:
            _check(archive, lacking, folder)
        with archive.open("rb") as written, writing(target) as file:
            shutil.copyfileobj(written, file)


def _result_in(folder: Path) -> tuple[str, dict[str, Any]]:
    """The name of the folder's result file, and its provenance."""
    name = next((name for name in RESULT_JSON if (folder / name).is_file()), None)
    if name is None:
        raise UsageError(f"{folder} holds no result. Give the `--out` folder of a command that wrote a report.")
    stored = read_json(folder / name)
    provenance = stored.get("provenance") if isinstance(stored, dict) else None
    if not isinstance(provenance, dict) or not {"function", "options", "inputs", "market"} <= provenance.keys():
        raise UsageError(f"{folder / name} does not say what made it. Repeat its command; no call is paid for twice.")
    return name, provenance


def _places(typed: str, folder: Path) -> list[Path]:
    """Where a path may lie that was typed in another working folder, which is usually above the results."""
    paths = (base / Path(typed).expanduser() for base in (Path.cwd(), folder.resolve(), *folder.resolve().parents))
    return [path.resolve() for path in paths if os.path.exists(path)]  # noqa: PTH110


def _locate(recorded: Mapping[str, str], folder: Path) -> Path:
    typed = recorded["path"]
    if is_python_object(typed):
        raise _in_memory(typed)
    places = _places(typed, folder)
    if not places:
        raise DataError(f"The input {typed} is missing. Pack from the folder in which {folder} was made.")
    for path in places:
        if digest_of(path) == recorded["sha256"]:
            return path
    raise DataError(f"The input {typed} has changed since {folder} was made. Repeat that command, and pack again.")


def _in_memory(value: str) -> UsageError:
    return UsageError(f"This result was made from a {value[1:-1]} in memory. Make it from files, and pack again.")


def _holds_any(folder: Path, paths: list[Path]) -> bool:
    return any(path.resolve().is_relative_to(folder.resolve()) for path in paths)


def _market_source(typed: str | None, folder: Path) -> str | Path | None:
    if typed is None or is_python_object(typed):
        return None
    return next(iter(_places(typed, folder)), typed)


def _made_by_a_run(provenance: Mapping[str, Any]) -> bool:
    """Its folder stores its market."""
    return provenance["function"] in ("run", "demo")


def _market_for(
    provenance: Mapping[str, Any], source: MarketSource | None, draft: _Draft, located: Mapping[str, Path]
) -> Market | None:
    """The market that an audit of the pack needs, unless the packed folders store it."""
    if provenance["market"] is None or _made_by_a_run(provenance):
        return draft.market
    if source is not None:
        return load_market(source)
    if "," in provenance["market"]:
        if draft.with_prices or provenance["function"] != "audit":
            return None
        raise UsageError(
            "This audit is of several markets. Pass `--prices`, or audit and pack each market's backtests."
        )
    if "market" in provenance["options"]:
        raise UsageError("The market of this result was given as an object. Give it as `--market`.")
    if draft.market or any(draft.root.rglob(_SNAPSHOT)):
        return draft.market
    # They were found beside a system's run, or had been fetched for its symbols.
    options = provenance["options"]
    sources = options.get("sources") or [arm[1] for arm in options.get("arms", ())]
    paths = [located[typed] for typed in ([sources] if isinstance(sources, str) else sources)]
    return next((each.market for each in read_backtests(paths) if each.market), None) if paths else None


def _described(market: Market, is_given: bool) -> dict[str, Any]:
    span = [market.days[0], market.days[-1]]
    return {"name": market.name, "fingerprint": market.fingerprint(), "span": span, "given": is_given}


def _audit_options(provenance: Mapping[str, Any], folder: Path, names: Mapping[str, str]) -> dict[str, Any] | None:
    """The keywords of `audit` for the pack. A path within it is ``{"path": ...}``."""
    options = provenance["options"]
    if provenance["function"] == "audit":
        return {key: _within_pack(value, names) for key, value in options.items() if key not in _NOT_REPEATED}
    if not _made_by_a_run(provenance) and provenance["function"] != "verify":
        return None
    runs = [folder / name for name in DEMO_RUNS] if provenance["function"] == "demo" else [folder]
    sources = [{"path": Path(RESULTS, path.relative_to(folder)).as_posix()} for path in runs]
    return {"sources": sources} | {key: _within_pack(options[key], {}) for key in _OPTIONS_OF_A_RUN if key in options}


def _within_pack(value: Any, names: Mapping[str, str]) -> Any:
    if is_python_object(value):
        raise _in_memory(value)
    if isinstance(value, list):
        return [_within_pack(item, names) for item in value]
    if isinstance(value, dict):
        return {key: _within_pack(item, names) for key, item in value.items()}
    return {"path": names[value]} if isinstance(value, str) and value in names else value


def _readme(target: Path, provenance: Mapping[str, Any], can_be_audited: bool, lacking: Market | None) -> str:
    how = f"It was made by this command, which pays for no stored call again:\n\n    {provenance['command']}"
    if can_be_audited:
        market = " --market PRICES" if lacking else ""
        how = f"To audit it again, with no model and no network:\n\n    ktdfin audit {target.name}{market}"
    if lacking:
        span = f"{lacking.days[0]} to {lacking.days[-1]}"
        how += (
            f"\n\nThe prices are not included. They are {lacking.name}, {span}, with the hash {lacking.fingerprint()}."
        )
    return _README.format(version=VERSION, results=RESULTS, manifest=MANIFEST, how=how)


def _check(archive: Path, market: Market | None, folder: Path) -> None:
    again = audit(archive, market)
    if not again.reproduced:
        raise DataError(
            f"An audit of the pack does not give the numbers in {folder}. {again.reproduction} Repeat the command that "
            "made it, and pack again. If it read files that lie outside its sources, give it the folder that holds all."
        )
