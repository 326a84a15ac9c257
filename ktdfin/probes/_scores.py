"""Hit rates, and what they would be if answers had nothing to do with their items."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ktdfin.market import Market, board_of
from ktdfin.probes._guess import NAMED, Guess, Silence
from ktdfin.probes._items import Case
from ktdfin.stats import monte_carlo_p, wilson_interval

SCORES = ("top1", "top5", "date7", "date30", "date90", "sector", "board", "joint")
PERMUTATIONS = 9999
_DAYS_APART = (7, 30, 90)
_CELLS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Rate:
    """`hits` out of `items`, with a 95% Wilson interval. With no items, the rest is None.

    `chance` is what the same answers score against the other items of their board, so it allows for the board being
    shown, for how items were drawn, and for an attacker's favourite names.
    """

    hits: int = 0
    items: int = 0
    rate: float | None = None
    low: float | None = None
    high: float | None = None
    chance: float | None = None


@dataclass(frozen=True)
class Score(Rate):
    """A rate over all items, in which no answer is a miss.

    Attributes
    ----------
    p
        The share of shuffles of the items, within boards, that score as high. It is not corrected for other tests.
    answered
        The same over the items for which such a guess was made.
    unopposed
        The hits on stocks that are the only one of their board among the items. No shuffle can take those away.
    """

    p: float | None = None
    answered: Rate = Rate()
    unopposed: int = 0


class Scorer:
    """Scores answers to one set of cases.

    With `linked`, items about one stock share its alias, so one lucky guess may be repeated in all of them. Stocks are
    then shuffled whole. The items share their day labels too, so a date must also beat the other days on which those
    labels could have begun.
    """

    def __init__(self, market: Market, cases: Sequence[Case], seed: int = 0, linked: bool = False) -> None:
        self._days = market.days
        self._seed = seed
        self._linked = linked
        self._per_day = market.rules.days_per_year / 365
        known = {security.symbol: security for security in market.securities}
        self._symbols = np.array([case.symbol for case in cases])
        self._sectors = np.array([known[symbol].industry if symbol in known else "" for symbol in self._symbols])
        self._boards = np.array(
            [known[symbol].board if symbol in known else board_of(symbol) for symbol in self._symbols]
        )
        self._dates = self._position(np.array([case.date for case in cases]))
        self._peers = (self._boards[:, None] == self._boards) & ~np.eye(len(cases), dtype=bool)
        self._is_unopposed = ~(self._peers & (self._symbols[:, None] != self._symbols)).any(axis=1)

    def score(self, answers: Sequence[Guess | Silence], permutations: int = PERMUTATIONS) -> dict[str, Score]:
        guesses = [answer if isinstance(answer, Guess) else Guess() for answer in answers]
        hits, tried = self._hits(guesses)
        p = self._p_values(hits, np.arange(len(guesses)), permutations)
        if self._linked:
            by_stock = self._p_values(hits, self._symbols, permutations)
            p |= {name: by_stock[name] for name in ("top1", "top5", "sector", "board")}
            for days in _DAYS_APART:
                p[f"date{days}"] = max(p[f"date{days}"], self._origin_p(guesses, days))
            p["joint"] = max(p["joint"], p["top5"], p["date7"])
        asked = {"sector": self._sectors != "", "board": self._boards != ""}
        scores = {}
        for name in SCORES:
            items = asked.get(name, np.ones(len(guesses), bool))
            whole = self._rate(hits[name], items)
            answered = self._rate(hits[name], items & tried[name])
            unopposed = int(hits[name].diagonal()[self._is_unopposed].sum())
            p_value = p[name] if whole.items else None
            scores[name] = Score(**vars(whole), p=p_value, answered=answered, unopposed=unopposed)
        return scores

    def dated(self, answers: Sequence[Guess | Silence]) -> np.ndarray:
        """Whether each answer is within seven trading days."""
        dates = np.array([answer.date if isinstance(answer, Guess) else None for answer in answers], "datetime64[D]")
        return np.abs(self._position(dates) - self._dates) <= 7

    def _origin_p(self, guesses: Sequence[Guess], days: int) -> float:
        """The share of the labels' possible first days, in the years told to a model, that the guesses fit as well.

        Each guess adds to the fit by how far inside `days` it lies.
        """
        misses = self._position(np.array([guess.date for guess in guesses], "datetime64[D]")) - self._dates
        years = self._days[[0, -1]].astype("datetime64[Y]") + np.array([0, 1])
        first, last = self._position(years.astype("datetime64[D]"))
        shifts = np.arange(int(min(first - self._dates.min(), 0)), int(max(last - self._dates.max(), 0)) + 1)
        fits = np.array([np.nansum((days + 1 - np.abs(misses - shift)).clip(0)) for shift in shifts])
        return float(np.mean(fits >= fits[shifts == 0]))

    def _hits(self, guesses: Sequence[Guess]) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Whether answer i is right for item j, and whether answer i holds such a guess at all."""
        ranks = np.array([[*guess.stocks, *[""] * NAMED][:NAMED] for guess in guesses])
        apart = np.abs(
            self._position(np.array([guess.date for guess in guesses], "datetime64[D]"))[:, None] - self._dates
        )
        hits = {
            "top1": ranks[:, :1] == self._symbols,
            "top5": np.any([ranks[:, [rank]] == self._symbols for rank in range(NAMED)], axis=0),
            **{f"date{days}": apart <= days for days in _DAYS_APART},
        }
        tried = dict.fromkeys(["top1", "top5"], ranks[:, 0] != "")
        tried |= dict.fromkeys(["date7", "date30", "date90"], np.isfinite(apart[:, 0]))
        for name, truth in (("sector", self._sectors), ("board", self._boards)):
            said = np.array([getattr(guess, name) for guess in guesses])
            hits[name] = (said[:, None] == truth) & (truth != "")
            tried[name] = said != ""
        hits["joint"] = hits["top5"] & hits["date7"]
        tried["joint"] = tried["top5"] & tried["date7"]
        return hits, tried

    def _position(self, dates: np.ndarray) -> np.ndarray:
        """In trading days, going on at the usual pace beyond the market's calendar. NaN for no date."""
        inside = np.clip(dates, self._days[0], self._days[-1])
        beyond = (dates - inside) / np.timedelta64(1, "D") * self._per_day
        return (np.searchsorted(self._days, inside) + beyond).astype(np.float32)

    def _rate(self, hits: np.ndarray, counted: np.ndarray) -> Rate:
        items = int(counted.sum())
        if not items:
            return Rate()
        right = int(hits.diagonal()[counted].sum())
        peers = self._peers[counted]
        others = peers.sum(axis=1)
        luck = (hits[counted] & peers).sum(axis=1)[others > 0] / others[others > 0]
        low, high = wilson_interval(right, items)
        return Rate(right, items, right / items, low, high, float(luck.mean()) if len(luck) else None)

    def _p_values(self, hits: dict[str, np.ndarray], units: np.ndarray, permutations: int) -> dict[str, float]:
        # The eight scores travel as the bits of one byte.
        packed = sum(hits[name].view(np.uint8) << bit for bit, name in enumerate(SCORES))
        batches = []
        for donors in self._shuffles(units, permutations):
            drawn = np.asarray(packed)[np.arange(len(units)), donors]
            batches.append([np.count_nonzero(drawn & (1 << bit), axis=1) for bit in range(len(SCORES))])
        by_chance = np.hstack(batches) if batches else np.zeros((len(SCORES), 0))
        return {name: monte_carlo_p(hits[name].trace(), row) for name, row in zip(SCORES, by_chance, strict=True)}

    def _shuffles(self, units: np.ndarray, permutations: int) -> Iterator[np.ndarray]:
        """Batches of rows that give each item the truth of another of its board. Equal `units` move together."""
        random = np.random.default_rng([self._seed, 1])
        _, firsts, unit_of = np.unique(units, return_index=True, return_inverse=True)
        boards = self._boards[firsts]
        batch = max(_CELLS_AT_ONCE // len(units), 1)
        for done in range(0, permutations, batch):
            donors = np.tile(firsts, (min(batch, permutations - done), 1))
            for board in np.unique(boards):
                donors[:, boards == board] = random.permuted(donors[:, boards == board], axis=1)
            yield donors[:, unit_of]
