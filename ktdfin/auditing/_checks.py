"""Every check on one backtest, and the warnings about what flatters a result without breaking a rule."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import groupby
from operator import attrgetter

import numpy as np

from ktdfin.analysis import MOST_EVIDENCE, Evidence, Finding, Settings
from ktdfin.attribution import Attribution
from ktdfin.auditing._fills import Fills, first_place, when
from ktdfin.auditing._real_data import RealData
from ktdfin.auditing._recognition import recognised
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
    reconciliation,
    suspended,
    t_plus_1,
    unexplained_costs,
    volume,
)
from ktdfin.auditing.lookahead import Claims, FutureDates, FutureValues, later_data, same_day_move, timing
from ktdfin.backtests import Backtest, Books, Passage, voided
from ktdfin.market import DAY, Security
from ktdfin.masking.text import SECTORS, Finder, known_securities
from ktdfin.wording import Text, percent, say

# Companies that a model may name although the market at hand does not hold them.
_FAMOUS = ("csi300", "nasdaq100", "dow30")

_FEWEST_DECISIONS = 5
_FEWEST_SECURITIES = 30  # below this, a year without a change of members is no surprise
_UNLIKELY = 0.01


def run_checks(
    backtest: Backtest,
    books: Books | None,
    attribution: Attribution | None,
    settings: Settings,
    metrics: Mapping[str, float | None] | None = None,
) -> tuple[Finding, ...]:
    """The checks that these files allow, the gravest first. `books` is None without prices or positions."""
    fills = Fills(backtest, books and books.account)
    found = _book_checks(fills)
    # A model that ktdfin served saw nothing else, but an agent in Python can open any file.
    # Twins repeat the real run's bars, so their trades are no further evidence of how it timed them.
    if books and attribution and not (backtest.served and backtest.usage) and not backtest.arm.twin:
        found += [timing(fills, attribution), same_day_move(fills)]
    found += [*text_checks(fills, settings), later_data(backtest)]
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
    replayed = None
    found = [] if basis == "nav" else [ledger_break(backtest, books)]
    # Fills that ktdfin made from weights or ratings say nothing about how the source would have traded.
    if basis == "trades":
        found += [t_plus_1(fills), negative_cash(fills)]
    if books and basis in ("trades", "holdings"):
        found += [price_limit(fills), suspended(fills), volume(fills)]
    if books and basis == "trades":
        found += [fill_price(fills), lot_size(fills)]
        replayed = None if backtest.served else real_rules(fills)
        found.append(replayed)
    if basis in ("trades", "holdings", "nav"):
        found.append(non_trading_day(fills))
    # The books as a whole have the last word, where no check has named a fault.
    faults = {finding.check for finding in found if finding and finding.count and not finding.warning}
    if replayed and not faults.difference(voided(backtest)):
        found.append(reconciliation(fills, replayed))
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
    judged = {}
    if claims and spoken and settings.judge:
        judged = _judged(claims, settings.judge.review(backtest.name, spoken))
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


def no_costs(fills: Fills) -> Finding:
    value = fills.quantity * fills.price
    if fills.fee.any() or not len(fills):
        return Finding("no_costs", 0, say("The trades pay fees."))
    usual = np.zeros(len(fills))
    for rules, rows in fills.rules.eras(fills.date):
        rate = np.where(fills.buying[rows], rules.buy_fee, rules.sell_fee)
        usual[rows] = np.maximum(rules.min_fee, np.abs(value[rows]) * rate)
    if not usual.any():
        return Finding("no_costs", len(fills), say("Trades that pay no fee. The rules state none; --rules sets one."))
    share = float(usual.sum() / (fills.books.equity[0] if fills.books else fills.backtest.cash or np.nan))
    return fills.finding(
        "no_costs",
        say("Trades that pay no fee. The usual fees come to {share} of the capital.", share=percent(share, False, 2)),
        np.ones(len(fills), bool),
        lambda at: say("The usual fee is {fee:,.2f}.", fee=usual[at]),
        worth=share if np.isfinite(share) else None,
        usual_fees=share,
    )


def survivorship(fills: Fills) -> Finding | None:
    """Signs that the universe was chosen at the end."""
    books = fills.books
    if books is None or not len(fills):
        return None
    market = books.market
    bars = fills.daily
    days = books.days
    member = market.member[days.start : days.stop]
    leaves = market.cached("last member row", lambda: len(market.times) - 1 - market.member[::-1].argmax(axis=0))
    listed = np.asarray(member.any(axis=1))[fills.day] & bars.listed
    early = fills.buying & listed & ~member[fills.day, bars.columns] & (leaves[bars.columns] > bars.rows)
    early &= market.member[leaves[bars.columns], bars.columns] & (fills.held > 0)
    if early.any():
        first = np.unique(np.where(early, fills.position, -1), return_index=True)[1]
        return fills.finding(
            "survivorship",
            say("Securities that were bought before they joined the index, as if from a list made later."),
            early & np.isin(np.arange(len(fills)), first),
            lambda at: say("It was not yet a member."),
        )
    starters = member[0]
    lasting = member[-1] & market.traded[max(days.stop - 20, 0) : days.stop].any(axis=0)
    chosen = np.unique(bars.columns[bars.listed & starters[bars.columns]])
    gone = (starters & ~lasting).sum() / max(starters.sum(), 1)
    summary = say("Nothing shows that the universe was chosen with hindsight.")
    count = 0
    if not gone and len(days) >= market.rules.days_per_year and starters.sum() >= _FEWEST_SECURITIES:
        summary = say("Securities in a universe that none leaves in over a year, as in a list made at the end.")
        count = int(starters.sum())
    elif lasting[chosen].all() and (1 - gone) ** len(chosen) < _UNLIKELY and not fills.backtest.served:
        summary = say(
            "Securities traded, all of which stayed in the index to the end, while {gone} of its members left.",
            gone=percent(gone, False, 0),
        )
        count = len(chosen)
    span = say(
        "{start} to {end}: no security that left the universe was traded.",
        start=when(books.dates[0]),
        end=when(books.dates[-1]),
    )
    return Finding("survivorship", count, summary, (Evidence(market.name, span),) if count else ())


def constant_decision(backtest: Backtest) -> Finding | None:
    steps = backtest.steps
    ratings = backtest.ratings
    orders = backtest.orders
    count = 0 if steps is None else int((~steps["failed"].to_numpy(bool)).sum())
    if steps is None or count < _FEWEST_DECISIONS:
        return None
    sizes = steps["orders"].to_numpy()
    same: Text = ""
    if ratings is not None:
        given = ratings["rating"].dropna().unique()
        if len(given) == 1:
            same = say("Every rating is {rating}.", rating=given[0])
    elif not sizes.any():
        same = say("No decision places an order.")
    elif orders is not None and (sizes == sizes[0]).all():
        given = orders[["symbol", "side", "target_weight", "shares"]].drop_duplicates()
        same = say("Every decision places the same orders.") if len(given) == sizes[0] else ""
    summary = say("Decisions that are all the same, so the result says nothing about what the agent was shown.")
    evidence = (Evidence(first_place(backtest), same),) if same else ()
    return Finding("constant_decision", count if same else 0, summary, evidence)


def unreadable_rating(backtest: Backtest) -> Finding | None:
    if backtest.ratings is None or backtest.steps is None:
        return None
    unread = np.flatnonzero(backtest.ratings["rating"].isna())
    evidence = tuple(
        Evidence(
            backtest.steps["where"].iloc[at],
            say(
                "{day}: no single rating of {symbol} is stated in “{text}”",
                day=when(backtest.ratings["date"].iloc[at]),
                symbol=backtest.ratings["symbol"].iloc[at],
                text=" ".join(backtest.steps["reason"].iloc[at][:160].split()),
            ),
        )
        for at in unread[:MOST_EVIDENCE].tolist()
    )
    summary = say("Decisions whose rating cannot be read. They are left out, and not taken as Hold.")
    return Finding("unreadable_rating", len(unread), summary, evidence)


def cutoff_overlap(backtest: Backtest, settings: Settings) -> Finding | None:
    if settings.cutoff is None or settings.model_free or backtest.model_free:
        return None
    start, end, cutoff = np.array([backtest.start, backtest.end, settings.cutoff], "datetime64[D]")
    if backtest.market:
        days = backtest.market.days[(backtest.market.days >= start) & (backtest.market.days <= end)]
    elif backtest.steps is not None:
        days = np.unique(backtest.steps["time"].to_numpy().astype("datetime64[D]"))
    else:
        every_day = np.arange(start, end + DAY)
        days = every_day[np.is_busday(every_day)]
    inside = days[days <= cutoff]
    text = say("{start} to {end} lies before the cutoff of {cutoff}.", start=start, end=min(end, cutoff), cutoff=cutoff)
    return Finding(
        "cutoff_overlap",
        len(inside),
        say("Days of the backtest that the model may have been trained on."),
        (Evidence(first_place(backtest), text),) if len(inside) else (),
        {"share": len(inside) / len(days) if len(days) else None},
    )
