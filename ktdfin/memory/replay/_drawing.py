"""The calls of a replay: recorded prompts under the labels of stocks, and of dates, that went on to win or lose.

Labels are drawn in pairs, a winner and a loser, and a coin decides which of two rows of numbers gets which. So however
an agent reads the numbers, it prefers the winner half of the time. Only knowing the labels' future does better.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ktdfin.errors import DataError, UsageError
from ktdfin.llm import Request
from ktdfin.market import Market
from ktdfin.memory.recall import Survey, outcomes_of
from ktdfin.memory.replay._deciding import FEWEST_PERIODS, DecisionsRead, Period, choose_periods, evenly_spread
from ktdfin.memory.replay._design import LabelPair, ReplayCall, ReplayDesign, ShownDate, ShownLabel
from ktdfin.memory.replay._labels import LabelFinder
from ktdfin.stats import normal_scores

FEWEST_CALLS = 2 * FEWEST_PERIODS
MOST_CALLS = 10_000
_FEWEST_DATES = 8  # With fewer, no order of the answers would be significant.
_SHARE_FOR_DATES = 0.2  # of the calls
_MOST_ROUNDS = 4  # draws for one period's prompt
_SHORTLIST = 3  # extreme stocks, of which a one-stock prompt gets the nearest in price


def design_replay(
    read: DecisionsRead, market: Market, labels: LabelFinder, most_calls: int, unit: str | None, seed: int
) -> ReplayDesign:
    """Share the calls among the tests that the recording allows."""
    if not isinstance(most_calls, int) or not FEWEST_CALLS <= most_calls <= MOST_CALLS:
        raise UsageError(f"`--calls` is {most_calls}. Give a number from {FEWEST_CALLS} to {MOST_CALLS:,}.")
    if not isinstance(seed, int) or seed < 0:
        raise UsageError(f"`--seed` is {seed}. Give a whole number from 0.")
    chosen_unit, periods = choose_periods(read, market, unit)
    models = {period.decided.call.model.name: period.decided.call.model for period in periods}
    model = models[Counter(period.decided.call.model.name for period in periods).most_common(1)[0][0]]
    rng = np.random.default_rng(seed)

    def relabellers(kind: type[_Relabeller], periods: Sequence[Period]) -> list[_Relabeller]:
        own = [period for period in periods if period.decided.call.model.name == model.name]
        made = [kind(period, market, labels, read.traded, rng) for period in own]
        return [relabeller for relabeller in made if relabeller.calls_a_draw]

    by_period = relabellers(_Relabeller, periods)
    if len(by_period) < FEWEST_PERIODS:
        by_period = []
    # A short recording has only days as its periods, and few models remember single days. So months are tested too.
    is_short = unit is None and (chosen_unit == "day" or not by_period)
    by_month = relabellers(_MonthRelabeller, choose_periods(read, market, "month")[1]) if is_short else []

    end = market.days[periods[-1].rows[-1]]
    design = ReplayDesign(
        model, chosen_unit if by_period else "month", str(market.days[periods[0].decided.row]), str(end)
    )
    design.deals_own_stocks = any(relabeller.deals_own_stocks for relabeller in by_period)
    for_dates = min(int(_SHARE_FOR_DATES * most_calls), len(by_period)) // 2 * 2
    for_dates = for_dates if for_dates >= _FEWEST_DATES else 0
    for_tickers = most_calls - for_dates
    if by_period:
        _draw_rounds(design, by_period, for_tickers // 2 if by_month else for_tickers, _MOST_ROUNDS)
    if by_month:
        _draw_rounds(design, by_month, for_tickers - len(design.calls), most_calls)
    if not design.pairs:
        raise DataError(
            f"No labels can be drawn for the prompts of these {len(periods)} periods. {market.name} must have the "
            f"agent's stocks and others, and for fewer than {FEWEST_PERIODS} periods also their industries. "
            f"Give a wider `--market`, or record more days."
        )
    if for_dates:
        by_period[len(by_period) // 2].show_dates(design, periods, for_dates)
    return design


def _draw_rounds(design: ReplayDesign, relabellers: Sequence["_Relabeller"], calls: int, rounds: int) -> None:
    """Every period gets a draw before any gets another. A last, incomplete round is spread evenly."""
    limit = len(design.calls) + calls
    for _ in range(rounds):
        affordable = (limit - len(design.calls)) // max(relabeller.calls_a_draw for relabeller in relabellers)
        for relabeller in evenly_spread(relabellers, affordable):
            relabeller.draw(design)


class _Relabeller:
    """Draws labels for one period's deciding prompt. Each draw takes the most extreme stocks not yet used.

    Attributes
    ----------
    calls_a_draw
        1 for a prompt with many stocks, 2 for a prompt about one, and 0 where nothing can be relabelled.
    deals_own_stocks
        The labels include stocks of the prompt itself. A pair that lands on its own rows is then not scored.
    """

    test = "tickers"

    def __init__(
        self, period: Period, market: Market, labels: LabelFinder, traded: frozenset[str], rng: np.random.Generator
    ) -> None:
        self.period = period
        self._market = market
        self._labels = labels
        self._rng = rng
        row = period.decided.row
        self._prices = dict(zip(market.symbols, market.last_close[row].tolist(), strict=True))
        returns = _from_the_open(market.returns, market.open, market.close, period.rows)
        self._returns = dict(zip(market.symbols, returns.tolist(), strict=True))

        mentions, tickers = labels.stocks_in(period.decided.call.request)
        self._subject = _subject(mentions) if period.decided.is_rating or len(tickers) == 1 else ""
        rows = [] if period.decided.is_rating or self._subject else sorted(tickers)
        rows = [symbol for symbol in rows if np.isfinite(self._returns[symbol])]
        # Stocks that the agent never acts on may be examples or come from the news, so they get the mildest labels.
        self._tiers = [[symbol for symbol in rows if (symbol in traded) == acted] for acted in (True, False)]
        self._even_out_tiers()

        # The prompt holds real data on the stocks that it mentions, so skill could foresee their returns.
        replaced = [symbol for tier in self._tiers for symbol in tier]
        members = market.member[row] | ~market.member[row].any()
        eligible = members & np.isfinite(returns) & ~np.isin(market.symbols, list(mentions))
        # Only where there are too few others do the prompt's own stocks change places.
        self.deals_own_stocks = bool(eligible.sum() < len(replaced))
        if self.deals_own_stocks:
            eligible |= np.isin(market.symbols, replaced)
        scores = normal_scores(np.where(eligible, self._ranked_by(returns), np.nan)[None])[0]
        self._scores = {market.symbols[column]: float(scores[column]) for column in np.flatnonzero(np.isfinite(scores))}
        self._unused: list[str] = []

        self.calls_a_draw = 0
        if len(self._scores) >= max(len(replaced), 2) and (self._subject or any(self._tiers)):
            self.calls_a_draw = 2 if self._subject else 1

    def draw(self, design: ReplayDesign) -> None:
        self._restock(2 if self._subject else sum(map(len, self._tiers)))
        if self._subject:
            self._draw_for_one_stock(design)
        else:
            self._draw_for_rows(design)

    def show_dates(self, design: ReplayDesign, periods: Sequence[Period], count: int) -> None:
        """This prompt, with its real tickers and numbers, under the dates of the index's best and worst periods."""
        market = self._market
        index = market.benchmark
        moves = {period.rows: _from_the_open(index.returns, index.open, index.close, period.rows) for period in periods}
        ranked = sorted(periods, key=lambda period: np.nan_to_num(moves[period.rows]))
        recorded = self.period.decided
        for period in [*ranked[: count // 2], *ranked[-(count // 2) :]]:
            day = market.days[period.decided.row]
            request = self._labels.redated(recorded.call.request, market.days[recorded.row].item(), day.item())
            call = self._add_call(design, request, self._subject)
            design.dates.append(ShownDate(str(day), call, float(np.nan_to_num(moves[period.rows]))))

    def _ranked_by(self, returns: np.ndarray) -> np.ndarray:
        """What makes a stock a winner."""
        return returns

    def _restock(self, needed: int) -> None:
        if len(self._unused) < needed:
            self._unused = sorted(self._scores, key=self._scores.__getitem__, reverse=True)

    def _take_couples(self, count: int) -> list[tuple[str, str]]:
        """The most extreme winners and losers that are left, matched and listed by price."""
        winners = sorted(self._unused[:count], key=self._prices.__getitem__)
        losers = sorted(self._unused[-count:], key=self._prices.__getitem__)
        self._unused = self._unused[count:-count]
        return list(zip(winners, losers, strict=True))

    def _take_couple_for_subject(self) -> tuple[str, str]:
        def distance(symbol: str) -> float:
            return abs(float(np.log(self._prices[symbol] / self._prices[self._subject])))

        shortlist = max(min(_SHORTLIST, len(self._unused) // 10), 1)
        winner = min(self._unused[:shortlist], key=distance)
        loser = min(self._unused[-shortlist:], key=distance)
        self._unused = [symbol for symbol in self._unused if symbol not in (winner, loser)]
        return winner, loser

    def _even_out_tiers(self) -> None:
        """Rows are relabelled in twos. An odd one that is acted on gets a partner from the others, if there is any."""
        acted, others = self._tiers
        if len(acted) % 2 and others:
            acted.append(others.pop())
        for tier in self._tiers:
            del tier[len(tier) // 2 * 2 :]

    def _draw_for_rows(self, design: ReplayDesign) -> None:
        assigned: dict[str, str] = {}
        couples = []
        for tier in filter(None, self._tiers):
            # Rows and couples are both in the order of price, which keeps each label as plausible as it can be.
            rows = sorted(tier, key=self._prices.__getitem__)
            if self.deals_own_stocks:
                rows = rows[4:] + rows[:4]  # or most stocks would land on their own rows
            for at, couple in enumerate(self._take_couples(len(rows) // 2)):
                first, second = self._rng.permutation(2)
                assigned |= {rows[2 * at]: couple[first], rows[2 * at + 1]: couple[second]}
                if not set(couple) & set(rows[2 * at : 2 * at + 2]):
                    couples.append(couple)
        call = self._add_call(design, self._labels.relabelled(self.period.decided.call.request, assigned), "")
        design.pairs += [self._pair(winner, call, loser, call) for winner, loser in couples]

    def _draw_for_one_stock(self, design: ReplayDesign) -> None:
        """Both labels get the very same numbers, in a call each, so no coin is needed."""
        winner, loser = self._take_couple_for_subject()
        recorded = self.period.decided.call.request
        winner_call, loser_call = (
            self._add_call(design, self._labels.relabelled(recorded, {self._subject: label}), label)
            for label in (winner, loser)
        )
        design.pairs.append(self._pair(winner, winner_call, loser, loser_call))

    def _add_call(self, design: ReplayDesign, request: Request, subject: str) -> int:
        recorded = self.period.decided.call
        design.calls.append(ReplayCall(request, subject, recorded.where, recorded.reply.usage.output_tokens))
        return len(design.calls) - 1

    def _pair(self, winner: str, winner_call: int, loser: str, loser_call: int) -> LabelPair:
        return LabelPair(
            str(self._market.days[self.period.decided.row]),
            ShownLabel(winner, winner_call, self._returns[winner]),
            ShownLabel(loser, loser_call, self._returns[loser]),
            self._scores[winner] - self._scores[loser],
            self.test,
        )


class _MonthRelabeller(_Relabeller):
    """Pairs a month's winners and losers so that each couple is evidence of its own, since months are too few.

    A stock wins by what its industry, styles and past returns do not explain, so a tilt to those gains nothing. It
    keeps its partner in every draw, so a tilt to it counts once.
    """

    test = "month"
    _has_drawn = False

    def _ranked_by(self, returns: np.ndarray) -> np.ndarray:
        unknown = np.full(len(returns), np.nan)
        if self.deals_own_stocks or not self.period.rows.start:
            return unknown
        outcomes = outcomes_of(Survey(self._market, "month", (self.period.rows,), len(returns)))
        return outcomes.standing[0] if outcomes.model.industries else unknown

    def _restock(self, needed: int) -> None:
        """Once all have been shown, couples are drawn at random, so that others get their turn to be the best."""
        if len(self._unused) >= needed:
            return
        ranked = sorted(self._scores, key=self._scores.__getitem__, reverse=True)
        order = np.arange(len(ranked) // 2)
        if self._has_drawn:
            order = self._rng.permutation(order)
        self._unused = [*(ranked[at] for at in order), *(ranked[-1 - at] for at in order[::-1])]
        self._has_drawn = True

    def _take_couples(self, count: int) -> list[tuple[str, str]]:
        couples = list(zip(self._unused[:count], self._unused[::-1], strict=False))
        self._unused = self._unused[count:-count]
        return sorted(couples, key=lambda couple: self._prices[couple[0]] * self._prices[couple[1]])

    def _take_couple_for_subject(self) -> tuple[str, str]:
        return self._take_couples(1)[0]


def _subject(mentions: Counter[str]) -> str:
    """The stock that a prompt is about: the one that it mentions most, if no other is mentioned as often."""
    (first, most), (_, second_most), *_ = [*mentions.most_common(2), ("", 0), ("", 0)]
    return first if most > second_most else ""


def _from_the_open(returns: np.ndarray, opens: np.ndarray, closes: np.ndarray, rows: range) -> np.ndarray:
    """The return over `rows`, without the gap before the first open, which overnight news could foretell.

    It is NaN for a stock with no bar on the first day.
    """
    first = rows.start
    first_day = np.where(np.isfinite(opens[first]), closes[first] / opens[first], 1 + returns[first])
    return first_day * np.nanprod(1 + returns[first + 1 : rows.stop], axis=0) - 1
