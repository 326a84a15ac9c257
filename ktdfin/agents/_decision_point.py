"""One decision of an episode: the news, figures and bars that were known then, and the way from orders to fills."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ktdfin.agents._episode_state import EpisodeState, OrderResult
from ktdfin.errors import LeakError, UsageError
from ktdfin.exchange import Exchange, Order, Outcome
from ktdfin.market import ALPHA9, Security, period_bounds, prices_at_limit, published_by
from ktdfin.masking import TextMask
from ktdfin.shuffling import unit_of

WHOLE_MARKET = -1  # in place of a column
_LONGEST_TITLE = 200
_LONGEST_TEXT = 600
_MOST_SEARCHED = 300
_MOST_ITEMS = 40

PRICES = ("open", "high", "low", "close")
BAR = (*PRICES, "volume", "amount")
SCREEN = ("ret_1d", "ret_5d", "ret_20d", "vol_20d", "drawdown_20d")
METRICS = ("prev_close", *SCREEN, *ALPHA9)
LONGEST_LOOKBACK = 120
_LARGEST_POOL = 100


class Article(NamedTuple):
    """`stock_id` is empty for news of the whole market."""

    stock_id: str
    hours_old: int
    title: str
    text: str


class Figure(NamedTuple):
    """An item's latest value, the one before it, and the days since the latest was published."""

    value: float
    previous: float
    days_old: int


class NewsFeed:
    """Ages stand in for dates, so that all arms read the same but for the labels.

    Attributes
    ----------
    withheld
        The rows in which the guard still found an identifier after masking. They are never shown.
    """

    def __init__(self, episode: EpisodeState, period: int) -> None:
        self._episode = episode
        self._market = episode.mask.market
        self._period = period
        self._translation = episode.translation
        real, twin = self._translation.real, episode.twin
        real_period = real.periods(twin.key.real_first, twin.key.real_end)[period] if twin else period
        self._now = period_bounds(real)[0][real_period]
        self._real_day = real.days[real.day_of[real_period]].item()
        self._symbols = [real.symbols[column] for column in twin.real_columns] if twin else real.symbols
        self.withheld: set[object] = set()

    def articles(self, columns: Sequence[int] | None, hours: float, limit: int) -> list[Article]:
        """The newest articles on these securities, or on any that the agent can know of."""
        return list(islice(self._newest(columns, hours), limit))

    def search(self, query: str, columns: Sequence[int] | None, hours: float, limit: int) -> list[Article]:
        """The articles that hold most of the query's words.

        It reads the masked text. A search of the real text would tell which alias a company's name belongs to.
        """
        found = self.articles(columns, hours, _MOST_SEARCHED)
        words = set(re.findall(r"\w+", query.casefold()))
        if not words:
            return found[:limit]
        texts = [f"{each.stock_id} {each.title} {each.text}".casefold() for each in found]
        hits = [sum(word in text for word in words) for text in texts]
        best = sorted(range(len(found)), key=lambda at: -hits[at])
        return [found[at] for at in best[:limit] if hits[at] or columns is not None]

    def figures(self, column: int) -> dict[str, Figure]:
        table = self._episode.dated.get("fundamentals")
        if table is None:
            return {}
        self.refuse_if_hardened()
        rows = published_by(table, self._now)
        rows = rows[rows["symbol"] == self._symbols[column]]
        # A restatement of an old period is the latest news, but not the latest figure.
        rows = rows.assign(period_end=rows["period_end"].fillna(rows["published"]))
        rows = rows.drop_duplicates(["item", "period_end"], keep="last").sort_values("period_end", kind="stable")
        found = {}
        for item, own in islice(rows.groupby("item"), _MOST_ITEMS):
            name = self._masked(item, _LONGEST_TITLE)
            if name is None:
                self.withheld.add(item)
                continue
            previous, value = [np.nan, *map(self._shown_figure, own.tail(2).itertuples())][-2:]
            found[name] = Figure(value, previous, (self._now - own["published"].iloc[-1]).days)
        return found

    def _shown_figure(self, row: Any) -> float:
        if not self._episode.twin:
            return row.value
        unit = unit_of(row.item, row.value)
        self._episode.saw_undisguised |= unit is None
        return self._translation.rescaled(row.value, unit or "ratio", row.symbol, row.published.date())

    def _newest(self, columns: Sequence[int] | None, hours: float) -> Iterator[Article]:
        episode = self._episode
        news = episode.dated.get("news")
        if news is None:
            return
        self.refuse_if_hardened()
        if columns is None:
            columns = [WHOLE_MARKET, *(at for at, first in enumerate(episode.known_from) if first <= self._period)]
        column_of = {self._symbols[at] if at >= 0 else "": at for at in columns}
        rows = published_by(news, self._now, self._now - np.timedelta64(round(hours * 3600), "s"))
        # Which of its securities an article is listed under must not follow the tickers' order.
        rows = rows[rows["symbol"].isin(column_of)].iloc[::-1]
        ranks = [episode.rank[column_of[symbol]] if symbol else -1 for symbol in rows["symbol"]]
        rows = rows.assign(rank=ranks).sort_values(["published", "title", "rank"], ascending=[False, True, True])
        for row in rows.drop_duplicates(["title", "text"]).itertuples():
            title = self._masked(row.title, _LONGEST_TITLE)
            text = "" if row.text == row.title else self._masked(row.text, _LONGEST_TEXT)
            if title is None or text is None:
                self.withheld.add(row.Index)
            else:
                age = int((self._now - row.published).total_seconds() // 3600)
                episode.saw_undisguised |= episode.twin is not None
                yield Article(episode.mask.labels[column_of[row.symbol]] if row.symbol else "", age, title, text)

    def _masked(self, text: str, longest: int) -> str | None:
        today = self._market.days[self._market.day_of[self._period]].item()
        # Cut after masking, since half a name would not be found.
        shown = self._translation.shown_text(text[: 5 * longest], self._real_day)
        masked = " ".join(self._masker.mask(shown, today).split())
        try:
            return self._episode.guard.check(masked if len(masked) <= longest else _cut(masked, longest))
        except LeakError:
            return None

    def refuse_if_hardened(self) -> None:
        if self._episode.harden and self._episode.dated:
            raise UsageError(
                "News and fundamentals quote the prices and sizes that `--harden` hides. Drop "
                "`--harden`, or pass `--no-news` and `--no-fundamentals`."
            )

    @cached_property
    def _masker(self) -> TextMask:
        """A mask learns from what it reads. One for each step lets a resumed step give the same text."""
        return TextMask(self._episode.mask)


def _cut(text: str, longest: int) -> str:
    return re.sub(r"[\w+-]{1,40}$", "", text[:longest], flags=re.ASCII) + "…"


class Holding(NamedTuple):
    """A position, valued at the previous close. `locked` shares cannot be sold before the next day."""

    shares: float
    price: float
    weight: float
    gain: float
    locked: float


class DecisionPoint:
    """What `View`, the tools, the prompts and the presets all read. `View` documents the members that it passes on.

    It knows securities both by label and by market column. A column tells a stock's identity, so none may reach an
    agent.
    """

    def __init__(self, episode: EpisodeState, period: int) -> None:
        mask = episode.mask
        self.episode = episode
        self.period = period
        self.mask = mask
        self.guard = episode.guard
        self.mode = episode.mode
        self.hardened = episode.harden
        self.step = period - mask.periods.start
        self.date = mask.date(period)
        self.previous_date = mask.date(period - 1)

        offered = mask.market.member[period] & episode.allowed
        self.member_columns = mask.order[offered[mask.order]]
        self.universe: tuple[str, ...] = tuple(episode.labels[self.member_columns].tolist())

        self._market = episode.shown_account.market
        self._account = episode.shown_account.copy()
        self.cash = self._account.cash
        self.equity = self._account.equity
        self.rules = self._account.rules
        self.last_orders: tuple[Outcome, ...] = tuple(episode.last_outcomes)

    # Securities

    def knows(self, stock_id: str) -> bool:
        return self.episode.column(stock_id, self.period) is not None

    def columns(self, stock_ids: Sequence[str]) -> np.ndarray:
        columns = [self.episode.column(label, self.period) for label in stock_ids]
        if None in columns:
            # The same words for a real ticker as for nonsense, and neither is repeated.
            raise UsageError(f"Identifier number {columns.index(None) + 1} is not in the universe. Use those listed.")
        return np.array(columns, int)

    def describe(self, stock_id: str) -> Security:
        shown = self.mask.shown[self.columns([stock_id])[0]]
        return Security(shown.symbol, shown.name, industry=shown.industry, board=shown.board)

    @property
    def boards(self) -> set[str]:
        return {self.mask.shown[column].board for column in self.member_columns}

    @cached_property
    def candidates(self) -> tuple[str, ...]:
        if self.mode != "data-only":
            return self.universe
        return tuple(self.episode.labels[self.candidate_columns].tolist())

    @cached_property
    def candidate_columns(self) -> np.ndarray:
        if self.mode != "data-only":
            return self.member_columns
        chosen = self._leaders(self.episode.factors)
        if not chosen.any():  # The data are too short for any factor.
            chosen = self._leaders(("ret_1d", "prev_close"))
        chosen[list(self._account.shares)] = True
        return self.mask.order[chosen[self.mask.order]]

    def _leaders(self, metrics: Sequence[str]) -> np.ndarray:
        """True for the members that rank highest on any of the metrics, which share the pool's places equally."""
        chosen = np.zeros(len(self._market.symbols), bool)
        for name in metrics:
            values = self._figure(name, self.member_columns)
            best = np.argsort(-values, kind="stable")[: _LARGEST_POOL // len(metrics)]
            chosen[self.member_columns[best[np.isfinite(values[best])]]] = True
        return chosen

    # Market data

    @property
    def has_data(self) -> bool:
        return self.mode != "memory-only"

    def require_mode(self, *modes: str) -> None:
        if self.mode not in modes:
            wanted = f"`--mode {modes[-1]}`"
            raise UsageError(f"A {self.mode} agent has no such data. Check view.mode, or run with {wanted}.")

    def metric(self, name: str, stock_ids: Sequence[str] | None = None) -> np.ndarray:
        self.require_mode("data-only", "open-research")
        if name not in BAR + METRICS:
            raise UsageError(f"There is no such metric. Use one of {', '.join(BAR + METRICS)}.")
        if stock_ids is None:
            return self._figure(name, self.candidate_columns)
        columns = self.columns(stock_ids)
        if self.mode == "data-only" and not np.isin(columns, self.candidate_columns).all():
            raise UsageError("In data-only mode there is data on the candidates alone.")
        return self._figure(name, columns)

    def _figure(self, name: str, columns: np.ndarray) -> np.ndarray:
        if name == "prev_close":
            return self._market.last_close[self.period - 1, columns]
        if name in BAR:
            return getattr(self._market, name)[self.period - 1, columns]
        day = self._market.day_of[self.period]
        if day == 0:
            return np.full(len(columns), np.nan)
        return self.episode.indicator(name)[day - 1, columns]

    def bars(
        self, columns: np.ndarray, lookback: int, fields: Sequence[str] = BAR
    ) -> tuple[list[str], dict[str, np.ndarray]]:
        """The labels of the last periods, and each field by period and column, adjusted to the previous close."""
        self.require_mode("open-research")
        if not set(fields) <= set(BAR) or not 1 <= lookback <= LONGEST_LOOKBACK:
            raise UsageError(f"History has {', '.join(BAR)}, for 1 to {LONGEST_LOOKBACK} periods.")
        market = self._market
        rows = slice(max(self.period - lookback, 0), self.period)
        factor = market.adj_factor[rows, columns] / market.adj_factor[self.period - 1, columns]
        bars = {name: getattr(market, name)[rows, columns] * (factor if name in PRICES else 1) for name in fields}
        return [self.mask.date(row) for row in range(rows.start, rows.stop)], bars

    def opens(self, columns: np.ndarray) -> np.ndarray:
        """This period's opens, for the presets whose agents are shown the price that they get."""
        return self._market.open[self.period, columns]

    def limit_prices(self, column: int) -> tuple[float, float] | None:
        day = self._market.day_of[self.period]
        previous_close = float(self._market.daily.last_close[day - 1, column]) if day else np.nan
        if not self.rules.st_disclosed:
            return self.rules.limit_prices(previous_close, self.mask.shown[column].board)
        return prices_at_limit(previous_close, self._account.limit(column, self.period))

    @property
    def has_st_limit(self) -> bool:
        """Whether agents are told that some stocks have a narrower limit. It is the same on every day."""
        return bool(self.rules.st_disclosed and self.rules.st_limit) and self._market.is_st is not None

    @property
    def benchmark_return(self) -> float:
        index = self._market.benchmark
        move = float(index.close[self.period - 1] / index.open[self.period - self.step] - 1) if self.step else 0.0
        return self.episode.shown_return(move)

    def benchmark_move(self, days: int) -> float:
        closes = self._market.daily.benchmark.close
        yesterday = self._market.day_of[self.period] - 1
        if yesterday < days:
            return np.nan
        return self.episode.shown_return(float(closes[yesterday] / closes[yesterday - days] - 1))

    @cached_property
    def news_feed(self) -> NewsFeed:
        self.require_mode("open-research")
        return NewsFeed(self.episode, self.period)

    def news(self, stock_ids: Sequence[str] | None, hours: float, limit: int) -> list[Article]:
        return self.news_feed.articles(None if stock_ids is None else self.columns(stock_ids).tolist(), hours, limit)

    def fundamentals(self, stock_id: str) -> dict[str, Figure]:
        return self.news_feed.figures(int(self.columns([stock_id])[0]))

    # The account

    @cached_property
    def holdings(self) -> dict[str, Holding]:
        account = self._account
        closes = self._market.last_close[self.period - 1].tolist()
        held = {}
        for column in self.episode.in_shown_order(account.shares):
            shares = account.shares[column]
            value = shares * closes[column]
            cost = account.cost.get(column)
            gain = value / cost - 1 if cost else np.nan
            locked = account.locked(column, self.period)
            held[self.mask.labels[column]] = Holding(shares, closes[column], value / self.equity, gain, locked)
        return held

    @property
    def portfolio_return(self) -> float:
        return self.equity / self.episode.capital - 1

    def account_at_open(self) -> Exchange:
        """A copy of the account, valued at this period's open."""
        account = self._account.copy()
        account.begin(self.period)
        return account

    def submit(self, orders: Iterable[Order]) -> list[OrderResult]:
        """Trade this period."""
        return self.episode.trade(self.period, orders, self._pool)

    def try_on(self, account: Exchange, orders: Iterable[Order]) -> list[OrderResult]:
        """Fill orders on a copy of the account, which leaves the episode as it is."""
        return self.episode.execute(self.period, orders, self._pool, account)

    def rehearse(self, orders: Sequence[Order]) -> tuple[list[Outcome], dict[str, float], float]:
        """Outcomes, weights and the share of cash if the orders filled at the previous close."""
        account = self._account.rehearsal(self.period)
        outcomes = [outcome for _, outcome in self.try_on(account, orders)]
        closes = self._market.last_close[self.period - 1]
        weights = {
            self.mask.labels[column]: account.shares[column] * closes[column] / self.equity
            for column in self.episode.in_shown_order(account.shares)
        }
        return outcomes, weights, account.cash / self.equity

    @property
    def _pool(self) -> set[str] | None:
        return set(self.candidates) if self.mode == "data-only" else None
