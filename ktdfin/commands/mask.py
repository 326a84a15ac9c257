"""``ktdfin mask`` and ``ktdfin unmask``, with a key file between the two."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import PATH, Day, File, Flag
from ktdfin.commands._reading import TABLE, market_from
from ktdfin.errors import UsageError
from ktdfin.wording import printable

if TYPE_CHECKING:
    from ktdfin.commands._market import MarketSource
    from ktdfin.commands._texts import Names


T = TypeVar("T")


def mask(
    value: T,
    market: MarketSource,
    *,
    key: File,
    mask: str | None = None,
    as_of: Day | None = None,
    names: File | Names | None = None,
    industries: bool = False,
    seed: int | None = None,
) -> T:
    """Replace tickers, names, indices and dates in a string, a JSON value, a Series or a DataFrame.

    Parameters
    ----------
    market
        As for `run`.
    key
        The file that `unmask` needs. If it exists, its labels are kept and it learns the new spellings.
    mask
        ``blinded`` (the default), ``stock-blind``, ``date-blind`` or ``bright``.
    as_of
        The day that becomes ``day_+0``. By default the market's last.
    names
        Your own names for the stocks: rows of a symbol and its names, or a JSON object.

        A mapping by symbol serves as well as a file.
    industries
        Also hide the market's industries.
    seed
        Another seed gives other aliases.

    Returns
    -------
    str, JSON value, Series or DataFrame
        A copy of `value` with labels such as ``asset_0042`` and ``day_-1``. Other numbers stay as they are.

    Examples
    --------
    >>> mask("Up since 2024-05-09.", "simulated", as_of="2024-05-10", key="key.json")
    'Up since day_-1.'
    >>> unmask("Sell on day_+1.", key="key.json")
    'Sell on 2024-05-13.'
    """
    from ktdfin.commands._market import load_market
    from ktdfin.commands._texts import read_names
    from ktdfin.market import parse_day
    from ktdfin.masking import TextMask
    from ktdfin.masking.text import TextKey

    prices = load_market(market)
    path = Path(key).expanduser()
    day = None if as_of is None else parse_day(as_of, "`--as-of`").item()
    with _locked(path):
        # An empty file is what a caller's temporary file starts as.
        stored = TextKey.load(path) if path.exists() and path.stat().st_size else None
        if stored:
            mask = _as_stored(path, "--mask", stored.level, mask)
            day = _as_stored(path, "--as-of", stored.calendar.origin, day)
            seed = _as_stored(path, "--seed", stored.seed, seed)
        origin = str(day or prices.days[-1])
        masker = TextMask.on(prices, mask or "blinded", origin, seed or 0, read_names(names), industries, stored)
        masked = masker.mask(value)
        masker.key.save(path)
    return masked


def _as_stored(key: Path, flag: str, stored: T, given: T | None) -> T:
    """The key's own value of an option, which the caller may repeat but not change."""
    if given is not None and given != stored:
        raise UsageError(
            f"{key} was made with `{flag} {stored}`, and text masked with it still needs it. "
            f"Leave `{flag}` out to go on with its labels, or give `--key` a new file."
        )
    return stored


def unmask(value: T, *, key: File) -> T:
    """Bring labels back to the spellings that `mask` met, also labels of days that it never met.

    Parameters
    ----------
    key
        The file that ``ktdfin mask`` wrote.

    Returns
    -------
    str, JSON value, Series or DataFrame
        A copy of `value` in real terms. A label that the key does not know stays as it is.
    """
    from ktdfin.masking.text import TextKey, rewrite_value

    stored = TextKey.load(Path(key).expanduser())
    return rewrite_value(value, stored.unmask, stored.dtypes, masking=False)


@contextmanager
def _locked(key: Path) -> Iterator[None]:
    """Two commands that share a key must not lose each other's spellings."""
    from ktdfin.storage import lock_file

    if key.is_dir():
        raise UsageError(f"{key} is a folder. Give `--key` a file name.")
    for folder in key.parents:
        if folder.is_file():
            raise UsageError(f"{folder} is a file, so it cannot hold {key.name}. Give `--key` another path.")
    with lock_file(key.with_name(f".{key.name}.lock")):
        yield


_FILE = Flag("file", "Text, CSV, JSON or JSON Lines; - reads standard input.", PATH, required=True, positional=True)
_ENCODING = Flag("encoding", "The file's encoding, if it cannot be told. The output is UTF-8.")
_USUAL_KEY = {"required": False, "default": "key.json"}


@command(
    mask,
    groups={MAIN: ["file", "market", "mask", "as_of", "key"], "The labels": ["names", "industries", "seed"]},
    changes={"key": _USUAL_KEY},
    without=["value"],
    extra=[_FILE, _ENCODING, *(flag for flag in TABLE if flag.keyword != "encoding")],
)
def mask_command(keywords: Values, extra: Values) -> None:
    """Print a file with labels in place of its tickers, names, indices and dates."""
    text = _read(extra["file"], extra.pop("encoding"))  # It is the file's encoding, and not the market's.
    keywords["market"] = market_from(keywords["market"], extra)
    _print(mask(text, **keywords))


@command(
    unmask,
    groups={MAIN: ["file", "key", "encoding"]},
    changes={"key": _USUAL_KEY},
    without=["value"],
    extra=[_FILE, _ENCODING],
)
def unmask_command(keywords: Values, extra: Values) -> None:
    """Print a masked file, or a reply to it, with its real tickers, names and dates."""
    _print(unmask(_read(extra["file"], extra["encoding"]), **keywords))


def _read(file: Path, encoding: str | None) -> str:
    from ktdfin.commands._texts import LARGEST_TEXT, as_text, read_text

    if str(file) == "-":
        return as_text("The input", sys.stdin.buffer.read(LARGEST_TEXT + 1), encoding)
    return read_text(file, encoding)


def _print(text: str) -> None:
    """A file or pipe gets the text exactly, as UTF-8. A terminal gets no characters that could steer it."""
    if sys.stdout.isatty():
        print(printable(text))
    else:
        sys.stdout.buffer.write(text.encode("utf-8", "replace"))
        sys.stdout.buffer.flush()
