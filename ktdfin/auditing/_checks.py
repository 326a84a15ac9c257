"""Every check on one backtest."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import groupby
from operator import attrgetter

import numpy as np

from ktdfin.attribution import Attribution
from ktdfin.auditing._fills import Fills, when
from ktdfin.auditing._results import Evidence, Finding, Settings
from ktdfin.auditing._warnings import constant_decision, cutoff_overlap, no_costs, survivorship, unreadable_rating
from ktdfin.auditing.books import (
    ClaimedHoldings,
    fill_price,
    implausible_return,
    ledger_break,
    leverage,
    lot_size,
    negative_cash,
    non_trading_day,
    price_limit,
    real_rules,
    suspended,
    t_plus_1,
    unexplained_costs,
    volume,
)
from ktdfin.auditing.lookahead import Claims, FutureDates, FutureValues, same_day_move, timing
from ktdfin.auditing.memory import RealData, recognised
from ktdfin.backtests import Backtest, Books, Passage, voided
from ktdfin.market import Security
from ktdfin.masking.text import SECTORS, Finder, known_securities
from ktdfin.wording import say

# Companies that a model may name although the market at hand does not hold them.
_FAMOUS = ("csi300", "nasdaq100", "dow30")


def run_checks(
    backtest: Backtest,
    books: Books | None,
    attribution: Attribution | None,
    settings: Settings,
    metrics: Mapping[str, float | None] | None = None,
) -> tuple[Finding, ...]:
    """The checks that these files allow, the gravest first. `books` is None without prices or positions."""
    fills = Fills(backtest, books)
    found = _book_checks(fills)
    # A model that ktdfin served saw nothing else, but an agent in Python can open any file.
    # Twins repeat the real run's bars, so their trades are no further evidence of how it timed them.
    if books and attribution and not (backtest.served and backtest.usage) and not backtest.arm.twin:
        found += [timing(fills, attribution), same_day_move(fills)]
    found += text_checks(fills, settings)
    found += [finding and replace(finding, warning=True) for finding in _warnings(fills, metrics or {}, settings)]
    void = voided(backtest)
    return tuple(sorted((finding for finding in found if finding and finding.check not in void), key=_rank))


def _rank(finding: Finding) -> tuple[bool, bool, float]:
    """A claimed return that the trades do not give comes first, then faults by their worth, then warnings."""
    return finding.warning, "claimed_return" not in finding.details, -abs(finding.worth or 0)


def _book_checks(fills: Fills) -> list[Finding | None]:
    backtest = fills.backtest
    books = fills.books
    basis = backtest.basis
    found = [] if basis == "nav" else [ledger_break(backtest, books)]
    # Fills that ktdfin made from weights or ratings say nothing about how the source would have traded.
    if basis == "trades":
        found += [t_plus_1(fills), negative_cash(fills)]
    if books and basis in ("trades", "holdings"):
        found += [price_limit(fills), suspended(fills), volume(fills)]
    if books and basis == "trades":
        found += [fill_price(fills), lot_size(fills)]
        found += [] if backtest.served else [real_rules(fills)]
    if basis in ("trades", "holdings", "nav"):
        found.append(non_trading_day(fills))
    return found


def _warnings(fills: Fills, metrics: Mapping[str, float | None], settings: Settings) -> list[Finding | None]:
    backtest = fills.backtest
    books = fills.books
    found: list[Finding | None] = []
    # The books of ktdfin's own runs hold no mistake for these to point to.
    if not backtest.served:
        found.append(implausible_return(backtest, books, metrics))
        found += [leverage(books), unexplained_costs(fills)] if books else []
    if backtest.basis in ("trades", "holdings"):
        found.append(no_costs(fills))
    # A twin's list and dates were chosen by ktdfin.
    if not backtest.arm.twin:
        found += [survivorship(fills), cutoff_overlap(backtest, settings)]
    return [*found, constant_decision(backtest), unreadable_rating(backtest)]


def text_checks(fills: Fills, settings: Settings) -> list[Finding | None]:
    """Data that ktdfin served ended at the previous close, so only the rationales of such a run are read."""
    backtest = fills.backtest
    market = backtest.market
    twin = backtest.arm.twin
    whole_market = twin.real if twin else market
    finder = cache(partial(_finder, whole_market.securities if whole_market else ()))
    dates = None if backtest.served else FutureDates(backtest)
    values = FutureValues(backtest, market, finder) if market and not backtest.served else None
    claims = Claims(backtest, finder) if backtest.served or backtest.seen_in_full else None
    shown = backtest.arm.shown
    real_data = RealData(backtest, shown, finder) if shown and not backtest.served else None
    # Under a mask, a reply speaks of other names and sizes than the ledger.
    own_ledger = backtest.basis == "trades" and not backtest.served and backtest.arm.has_real_labels
    holdings = ClaimedHoldings(fills, finder) if own_ledger else None
    spoken: list[list[Passage]] = []
    for _, group in groupby(backtest.passages(), attrgetter("time")):
        passages = list(group)
        if np.isnat(passages[0].time):
            # No check can say what was known then, but such inputs keep look-ahead from being ruled out.
            if dates:
                dates.count_undated(passages)
            continue
        for check in (dates, values, claims, real_data, holdings):
            if check:
                check.read(passages)
        if claims and settings.judge and any(passage.role == "said" for passage in passages):
            spoken.append(passages)
    judged = _judged(claims, settings.judge.review(backtest.name, spoken)) if claims and spoken else {}
    return [
        dates.finding() if dates else None,
        values.finding() if values else None,
        claims.finding(**judged) if claims else None,
        real_data.finding() if real_data else None,
        holdings.finding() if holdings else None,
        recognised(backtest, twin, finder) if twin and not backtest.model_free else None,
    ]


def _judged(claims: Claims, answers: list[list[tuple[Passage, str]] | None]) -> dict[str, int]:
    for passage, quote in (each for answer in answers for each in answer or ()):
        text = say(
            "The judge finds no support in the inputs of {decision} for “{text}”",
            decision=when(passage.time),
            text=quote[:300],
        )
        claims.add("judged", passage, Evidence(passage.place(passage.text.index(quote)), text))
    return {"judge_read": len(answers), "judge_unanswered": answers.count(None)}


@lru_cache(maxsize=4)
def _finder(securities: tuple[Security, ...]) -> Finder:
    import index_constitution

    famous = [symbol for index in _FAMOUS for symbol in index_constitution.latest(index)["symbol"]]
    known = {each.symbol: each for each in known_securities([*(security.symbol for security in securities), *famous])}
    for security in securities:
        if security.name or security.name_en or security.symbol not in known:
            known[security.symbol] = security
        else:
            known[security.symbol] = replace(known[security.symbol], industry=security.industry)
    sectors = [Security(f"KTDFINSECTOR{at}", industry=name) for at, name in enumerate(SECTORS)]
    return Finder([*known.values(), *sectors])
