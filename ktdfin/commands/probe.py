"""``ktdfin probe``: attacks on the mask."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ktdfin.commands._command import MAIN, Values, command
from ktdfin.commands._flags import Folder
from ktdfin.commands._reading import TABLE, market_from
from ktdfin.commands._recorded import recorded
from ktdfin.commands._shared import CONFIG, FIGURES, LANG, LIMITS, MODEL, limits_from, model_from, print_report_path
from ktdfin.errors import DataError, UsageError
from ktdfin.options import split_list

if TYPE_CHECKING:
    from ktdfin.commands._market import MarketSource
    from ktdfin.commands._universe import UniverseSource
    from ktdfin.llm import Limits, Plan
    from ktdfin.market import Market, Window
    from ktdfin.probes import Attack, Probe


_DEFAULT_OUT = "ktdfin-out/probe"


@recorded
def probe(
    market: MarketSource,
    attacker: Any = ("random", "levels", "profile", "lookup", "calendar"),
    *,
    recording: Folder | None = None,
    universe: UniverseSource | int | None = None,
    items: int = 200,
    mask: str = "blinded",
    window: str | Sequence[str] | None = None,
    seed: int = 0,
    calendar_days: bool = False,
    harden: bool = False,
    lookback: int = 20,
    channels: str = "built-in",
    out: Folder | None = None,
    limits: Limits | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> Probe | Plan:
    """Show attackers what a masked agent sees, and measure how often they name the stock and the day.

    The same call again resumes, and pays only for calls that were in flight.

    Parameters
    ----------
    market
        As for `run`.
    attacker
        Any of ``random``, ``levels``, ``profile``, ``lookup``, ``calendar``, litellm's names of models, and
        ``module:object``.

        Give one, a list or comma-separated text. A `Model` or anything with ``guess(item)`` attacks too.
    recording
        A folder that ``ktdfin proxy`` recorded. Models and attackers of your own then attack its masked prompts, at
        its own mask level.
    universe
        Ask only about these symbols, or those in this file, or this many members, the largest before the first window.
    items
        The most pairs of a stock and a day that are asked about.
    mask
        ``bright``, ``stock-blind``, ``date-blind``, ``blinded``, ``swapped`` or ``shifted``.
    window
        Where the items' days come from: ``W1`` to ``W10``, ``short`` (all ten), ``long``, or ``START:END``.
        By default ``short``, if the market covers it.
    seed
        Decides the items and their aliases.
    calendar_days
        As for `run`.
    harden
        Attack the numbers of a hardened run, and measure what hardening costs.
    lookback
        Bars in each item's snapshot. An agent gets 20 unless it asks for more, up to 120.
    channels : {"built-in", "all", "none"}
        Which attackers also answer with channels dropped. ``all`` takes 13 calls an item.
    out
        The folder for ``report.html``, ``probe.json`` and the calls.

        Without it nothing is written, unless a model attacks: paid calls are always stored, by default in
        ``ktdfin-out/probe``.
    dry_run
        Only estimate the calls and their cost, and write nothing.

    Returns
    -------
    Probe
        Each attacker's hit rates, and whether models, or any attackers, recovered the stock and the date.
    Plan
        With `dry_run`, the calls that are left and their cost.

    Raises
    ------
    UnfinishedError
        The budget or the provider stopped the probe. Everything paid for is in `out`.

    Examples
    --------
    >>> probe("simulated", "lookup", items=30, channels="none").identity.status
    'found'
    """
    from ktdfin.commands._market import load_market
    from ktdfin.probes import Attack, Design, draw_cases, text_cases

    prices = load_market(market)
    windows = _windows(prices, window)
    design = Design(windows, items, mask, seed, calendar_days, harden, lookback, _offered(prices, universe, windows))
    if recording is not None:
        from ktdfin.gateway import Recording, draw_texts

        if design.universe or window or calendar_days or harden or lookback != Design.lookback or channels == "all":
            unusable = "`--universe`, `--window`, `--calendar-days`, `--harden`, `--lookback`, `--channels`"
            raise UsageError(f"A recording is attacked as it was sent. Leave out {unusable}.")
        recorded = Recording(Path(recording).expanduser())
        cases = text_cases(draw_texts(recorded, prices, items, seed))
        level = recorded.settings()["mask"]
        attack = Attack(prices, cases, _listed(attacker), None, level=level, prompts=recorded.prompts_name())
    else:
        attack = Attack(prices, draw_cases(prices, design), _listed(attacker), design, channels)
    return _carry_out(attack, out, limits, dry_run, progress)


def probe_text(
    items: Iterable[Sequence[Any]],
    market: MarketSource,
    attacker: Any,
    *,
    mask: str = "blinded",
    out: Folder | None = None,
    limits: Limits | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> Probe | Plan:
    """Attack text that was masked elsewhere. For what the proxy recorded, use ``probe(recording=...)``.

    Parameters
    ----------
    items
        Each is (masked text, the alias to ask about, its true symbol, the true date). Only the first two are sent.
    market
        Gives the company names, sectors and trading days by which answers are scored.
    attacker
        Models, or attackers of your own, as for `probe`.
    mask
        The level that the text was masked at. What it leaves visible is not tested.

    Returns
    -------
    Probe or Plan
        As for `probe`.
    """
    from ktdfin.commands._market import load_market
    from ktdfin.probes import Attack, text_cases

    prices = load_market(market)
    attack = Attack(prices, text_cases(list(items)), _listed(attacker), None, level=mask)
    return _carry_out(attack, out, limits, dry_run, progress)


def load_probe(source: Probe | Folder) -> dict[str, Any]:
    """The contents of ``probe.json``, from a result or from its folder."""
    from ktdfin.probes import Probe, read_probe

    if isinstance(source, Probe):
        return source.to_dict()
    path = Path(source).expanduser()
    path = path if path.is_file() else path / "probe.json"
    if not path.is_file():
        raise DataError(f"{source} has no probe.json. Give `--probe` the folder of a finished `ktdfin probe`.")
    return read_probe(path)


def _carry_out(
    attack: Attack, out: Folder | None, limits: Limits | None, dry_run: bool, progress: bool
) -> Probe | Plan:
    from ktdfin.llm import open_session
    from ktdfin.report import save_report
    from ktdfin.report.probe import probe_page
    from ktdfin.storage import is_run_folder

    folder = Path(_DEFAULT_OUT if out is None else out).expanduser()
    if dry_run:
        return attack.as_begun(folder).plan(folder)
    if out is None and not attack.models:
        return attack.run()
    if is_run_folder(folder):
        raise UsageError(f"{folder} holds a run, whose report would be replaced. Use a new `--out`.")
    attack = attack.as_begun(folder)
    with open_session(folder, "probe", attack.stored_settings(), limits, progress) as session:
        result = attack.run(session)
        save_report(folder, probe_page(result), "probe.json", result.to_dict())
    return result


def _windows(market: Market, window: str | Sequence[str] | None) -> tuple[Window, ...]:
    from ktdfin.market import parse_windows

    names = split_list(window)
    if not names:
        with suppress(UsageError):
            return tuple(parse_windows(["short"], market))
    return tuple(sorted(parse_windows(names, market), key=attrgetter("start", "end")))


def _offered(
    market: Market, universe: UniverseSource | int | None, windows: Sequence[Window]
) -> tuple[str, ...] | None:
    from ktdfin.agents import largest_members
    from ktdfin.commands._universe import check_traded, read_offer
    from ktdfin.market import Window

    offer = read_offer(universe, market)
    span = Window("", windows[0].start, max(window.end for window in windows))
    if isinstance(offer, int):
        if offer < 1:
            raise UsageError(f"`--universe` is {offer}. Give at least 1 member.")
        first = market.periods(span.start, span.end).start
        columns = largest_members(market, first, min(offer, int(market.member[first].sum())))
        return tuple(sorted(market.symbols[column] for column in columns))
    if offer:
        check_traded(offer, market, span)
    return offer


def _listed(attacker: Any) -> list[Any]:

    given = attacker if isinstance(attacker, list | tuple) else [attacker]
    attackers: list[Any] = []
    for source in given:
        attackers += split_list(source) if isinstance(source, str) else [source]
    return attackers


@command(
    probe,
    groups={
        MAIN: ["market", "attacker", "universe", "mask", "items", "out", "dry_run"],
        "What is attacked": ["recording", "window", "seed", "calendar_days", "harden", "lookback", "channels"],
    },
    changes={"out": {"default": _DEFAULT_OUT}},
    extra=[*MODEL, *LIMITS, *TABLE, CONFIG, FIGURES, LANG],
)
def probe_command(keywords: Values, extra: Values) -> None:
    """Measure how much of the mask attackers can undo.

    The same command again resumes.
    """
    from ktdfin.llm import Plan
    from ktdfin.probes import is_model_name
    from ktdfin.report import print_text
    from ktdfin.report.probe import print_probe

    names = split_list(keywords["attacker"])
    keywords["attacker"] = [model_from(name, extra) if is_model_name(name) else name for name in names]
    keywords["market"] = market_from(keywords["market"], extra)
    result = probe(**keywords, limits=limits_from(extra))
    if isinstance(result, Plan):
        print_text(result)
        return
    print_probe(result)
    print_report_path(result, keywords["out"])
