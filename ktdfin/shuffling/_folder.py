"""The folder that ``ktdfin shuffle`` writes: the agent's files in ``data``, and the key beside them."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from ktdfin.errors import DataError, UsageError
from ktdfin.market import Market, cut, read_snapshot, write_snapshot
from ktdfin.shuffling._bars import rows_needed
from ktdfin.shuffling._key import ShuffleKey
from ktdfin.shuffling._shuffle import Shuffle, apply_key
from ktdfin.shuffling._twin import Twin, TwinKey, apply_twin_key
from ktdfin.storage import (
    cannot_write,
    changed_sources,
    claim_folder,
    jsonable,
    keep_sources,
    names_of,
    read_json,
    read_manifest,
    refuse_changes,
    write_json,
)

# Writes the agent's files into a folder. Returns one of its price files, by whose digest the key knows its own data.
ShuffleWriter = Callable[[Shuffle | Twin, Path], Path]
Key = TypeVar("Key", ShuffleKey, TwinKey)

_FORMAT = 1
_SHUFFLE_KIND = "ktdfin shuffle"
_TWIN_KIND = "ktdfin twin"
_KEY = "key.json"
_REAL = "market.parquet"
_SHOWN = "shown.json"
_DATA = "data"
_DRAFT = ".data.part"


def write_shuffle(shuffle: Shuffle | Twin, folder: Path, layout: str, write: ShuffleWriter) -> None:
    """Write a new folder. One that holds this very shuffle is left as it is, since an agent may have added to it."""
    with claim_folder(folder):
        is_written = _holds(folder, shuffle, layout) and (folder / _DATA).exists()
        shown = shuffle.market
        sources = {"the digest of its bars": shown.fingerprint(), **names_of(shown.securities)}
        refuse_changes(folder, "shuffle", changed_sources(folder, sources) if is_written else [])
        keep_sources(folder, "shuffle", sources, holds_work=False)
        if is_written:
            _refuse_changed_files(folder)
            _write_beside_the_key(shuffle, folder)
            return
        draft = folder / _DRAFT
        try:
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            prices = write(shuffle, draft)
            written = sorted(path for path in draft.rglob("*") if path.is_file())
            manifest = {
                "format": _FORMAT,
                "kind": _TWIN_KIND if isinstance(shuffle, Twin) else _SHUFFLE_KIND,
                "layout": layout,
                "price_file": prices.relative_to(draft).as_posix(),
                "price_file_digest": _digest(prices),
                "key": shuffle.key,
                "files": {path.relative_to(draft).as_posix(): _digest(path) for path in written},
            }
            # The key comes first and the data last, so a folder that a kill left unfinished is known as ours.
            write_json(folder / _KEY, manifest)
            _write_beside_the_key(shuffle, folder)
            draft.rename(folder / _DATA)
        except OSError as error:
            raise cannot_write(folder / _DATA, error) from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _write_beside_the_key(shuffle: Shuffle | Twin, folder: Path) -> None:
    if isinstance(shuffle, Twin):
        key = shuffle.key
        write_json(folder / _SHOWN, {"symbols": key.universe, "start": key.start, "end": key.end})
    elif not _is_whole(folder / _REAL):
        shown = shuffle.real.periods(shuffle.key.first, shuffle.key.end)
        write_snapshot(cut(shuffle.real, rows_needed(shown, shuffle.key.lag)), folder / _REAL)


def _is_whole(snapshot: Path) -> bool:
    try:
        return snapshot.is_file() and read_snapshot(snapshot) is not None
    except DataError:
        return False


def _refuse_changed_files(folder: Path) -> None:
    """Release cf8b5ff noted the digest of one file alone."""
    manifest = read_manifest(folder / _KEY, _FORMAT)
    digests = manifest.get("files") or {manifest.get("price_file", ""): manifest.get("price_file_digest")}
    for name, digest in digests.items():
        path = folder / _DATA / name
        if not path.is_file() or _digest(path) != digest:
            raise DataError(
                f"{path} is missing, or is not as ktdfin wrote it. Move {folder / _DATA} away, and run the same "
                "command again to get the same bars anew."
            )


def read_shuffle(folder: Path) -> Shuffle:
    """The shuffled market of a folder, made again from its key. The agent's files need not be there."""
    if _kind_of(folder) == _TWIN_KIND:
        raise UsageError(f"{folder} holds a twin, not a shuffled market. Audit it as twin=PATH,{folder}.")
    key = _read_key(folder, ShuffleKey)
    return apply_key(read_snapshot(folder / _REAL), key)


def read_twin(folder: Path, real: Market) -> Twin:
    """The twin of a folder, made again from its key and the market that it was made from."""
    if _kind_of(folder) == _SHUFFLE_KIND:
        raise UsageError(f"{folder} holds a shuffled market, not a twin. Audit it as shuffled=PATH,{folder}.")
    return apply_twin_key(real, _read_key(folder, TwinKey))


class TwinTask(NamedTuple):
    """The folder of a twin's bars, and the symbols and the window that an agent is to trade on them."""

    data: Path
    symbols: tuple[str, ...]
    window: str


def twin_task(folder: Path) -> TwinTask | None:
    """None unless the folder holds a twin."""
    if _kind_of(folder) != _TWIN_KIND:
        return None
    key = _read_key(folder, TwinKey)
    return TwinTask(folder / _DATA, key.universe, f"{key.start}:{key.end}")


def stored_lag_days(folder: Path) -> int | None:
    """How many days earlier the bars of the shuffled market in this folder were traded, if it holds one."""
    if _kind_of(folder) != _SHUFFLE_KIND or not _is_whole(folder / _REAL):
        return None
    if (folder / _DATA).exists():
        _refuse_changed_files(folder)
    key = _read_key(folder, ShuffleKey)
    real = read_snapshot(folder / _REAL)
    start = real.periods(key.start, key.end).start
    return int(real.day_of[start] - real.day_of[start - key.lag])


def _read_key(folder: Path, key_type: type[Key]) -> Key:
    path = folder / _KEY
    if not _kind_of(folder):
        raise DataError(
            f"{folder} has no key of a shuffled market or a twin. Give the --out folder of `ktdfin shuffle`, which "
            f"holds {_KEY}. If the key is lost, the same command with a new --out makes it again."
        )
    manifest = read_manifest(path, _FORMAT)
    try:
        key = key_type.from_json(manifest["key"])
        prices = folder / _DATA / manifest["price_file"]
        digest = manifest["price_file_digest"]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise DataError(f"{path} is damaged ({error!r}). Restore it from a copy.") from error
    if prices.is_file() and _digest(prices) != digest:
        raise DataError(
            f"{path} is not the key of {prices}: one of them was changed, or comes from another shuffle. "
            "Give the folder whose bars the agent traded on."
        )
    return key


def _holds(folder: Path, shuffle: Shuffle | Twin, layout: str) -> bool:
    """Whether the folder holds this shuffle. Anything else that writing would replace is refused."""
    taken = [name for name in (_KEY, _REAL, _SHOWN, _DATA) if (folder / name).exists()]
    if not taken:
        return False
    if not _kind_of(folder):
        raise UsageError(f"{folder} already holds {taken[0]}, which would be replaced. Use a new `--out`.")
    stored = read_manifest(folder / _KEY, _FORMAT)
    if stored.get("key") != jsonable(shuffle.key) or stored.get("layout") != layout:
        raise UsageError(f"{folder} holds another shuffle, whose key would be lost. Use a new `--out`.")
    return True


def _kind_of(folder: Path) -> str | None:
    """None unless the folder has a key of ours."""
    stored = read_json(folder / _KEY) if (folder / _KEY).is_file() else None
    if isinstance(stored, dict) and stored.get("kind") in (_SHUFFLE_KIND, _TWIN_KIND):
        return stored["kind"]
    return None


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
