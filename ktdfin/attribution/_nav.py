"""A NAV series alone, attributed by regressing its returns on the factors' returns."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ktdfin.attribution._decompose import ROWS, Attribution
from ktdfin.attribution._model import FactorModel
from ktdfin.backtests import Backtest, Caveat, Note, caveats_in, texts_of
from ktdfin.errors import DataError
from ktdfin.wording import percent, say

_PERIODS_PER_COEFFICIENT = 4
_FEWEST_PERIODS = 24
_LARGEST_MOVE = 0.25  # beyond the factors, in one period; more looks like a deposit


class NavPath(NamedTuple):
    """The account at the start and at each stated close, and each close's position in `days`."""

    days: range
    ends: np.ndarray
    equity: np.ndarray

    @property
    def daily(self) -> np.ndarray:
        """The last stated value at each day's close."""
        return self.equity[np.searchsorted(self.ends, np.arange(len(self.days)), "right")]


def nav_path(backtest: Backtest) -> NavPath:
    """A value dated on a day without trading stands for the close before it, unless that has its own."""
    assert backtest.market is not None and backtest.valuations is not None
    market = backtest.market.daily
    stated = backtest.valuations.dropna(subset="equity")
    days = market.periods(backtest.start, backtest.end)
    dates = stated["time"].to_numpy().astype("datetime64[D]")
    calendar = market.days[days.start : days.stop]
    at = np.searchsorted(calendar, dates, "right") - 1
    values = pd.DataFrame({"at": at, "exact": np.isin(dates, calendar), "equity": stated["equity"].to_numpy()})
    values = values[(at >= 0) & (dates <= backtest.end)].sort_values("exact", kind="stable").groupby("at").last()
    if values.empty or not backtest.cash > 0:
        raise DataError(
            f"{backtest.name} has no value on a trading day of {market.name}. Check `--market` and `--start`."
        )
    ends = values.index.to_numpy()
    return NavPath(days[: ends[-1] + 1], ends, np.r_[backtest.cash, values["equity"]])


def regress_nav(path: NavPath, model: FactorModel) -> Attribution:
    """Selection is the intercept with the residuals, so the rows add up. Exposures are taken to be constant."""
    window = slice(path.days.start, path.days.stop)
    returns = np.diff(path.equity) / path.equity[:-1]
    starts = np.r_[0, path.ends[:-1] + 1]
    daily_factors = np.column_stack(model.overnight.factors)[window]
    factors = np.multiply.reduceat(1 + daily_factors, starts) - 1
    n = len(returns)
    styles = list(model.styles)
    notes: list[Note] = list(model.notes)

    room = n // _PERIODS_PER_COEFFICIENT - 1
    if room < 1 + len(styles):
        if styles:
            few = say("{n:,} returns are too few to tell styles from selection, so only the market is taken out.", n=n)
            notes.append(Caveat(few, say("Give a longer or a daily series, or the trades.")))
        factors = factors[:, : int(n > 2)]
        styles = []
    elif room < factors.shape[1]:
        notes.append(say("Industries are left out: the series is too short for them."))
        factors = factors[:, : 1 + len(styles)]
    design = np.column_stack([np.ones(n), factors])
    inverse = np.linalg.pinv(design, 1e-9)
    betas = (inverse @ returns)[1:]
    earned = factors * betas
    own = returns - earned.sum(axis=1)
    # The intercept is less certain than a plain mean, because the betas were estimated too.
    widening = np.sqrt(n * (inverse[0] @ inverse[0]) * max(n - 1, 1) / max(n - np.linalg.matrix_rank(design), 1))
    notes += _doubts(path, returns, own, daily_factors[:, 0])

    scale = path.equity[:-1] / path.equity[0]
    split = 1 + len(styles)
    dates = pd.DatetimeIndex(model.market.times[window], name="date")
    daily = np.zeros((len(dates), len(ROWS)))
    parts = earned[:, :1].sum(axis=1), earned[:, 1:split].sum(axis=1), earned[:, split:].sum(axis=1), own
    daily[path.ends, :4] = np.column_stack(parts) * scale[:, None]
    return Attribution(
        model.name,
        pd.DataFrame(daily, dates, ROWS),
        pd.Series(np.r_[path.equity[0], path.daily[:-1]] / path.equity[0], dates),
        dict(zip(styles, (scale @ earned[:, 1:split]).tolist(), strict=True)),
        {},
        pd.Series(dtype=float),
        pd.DataFrame(dict(zip(["market", *styles], np.r_[betas, 0.0], strict=False)), dates),
        pd.Series(0.0, dates),
        None,
        texts_of(notes),
        "returns",
        max(float(widening), 1.0),
        caveats=caveats_in(notes),
        industries_modelled=factors.shape[1] > split,
    )


def _doubts(path: NavPath, returns: np.ndarray, own: np.ndarray, market: np.ndarray) -> list[Note]:
    notes: list[Note] = [
        say(
            "With no positions, returns are regressed on the factors’ returns. Selection is then net of costs, and "
            "includes whatever came from changing exposures or from securities outside the market."
        )
    ]
    trades = say("Audit the trades or holdings instead.")
    if len(returns) < min(_FEWEST_PERIODS, len(path.days)):
        notes.append(Caveat(say("The series has only {n} returns.", n=len(returns)), trades))
    jump = own[np.abs(own).argmax()]
    if jump**2 > max(_LARGEST_MOVE**2, 0.5 * own @ own):
        note = say("The account jumps by {move} in one period, as a deposit or withdrawal would.", move=percent(jump))
        notes.append(Caveat(note, say("Give the value per unit, which transfers do not change.")))
    if len(returns) >= _FEWEST_PERIODS and len(returns) > 0.9 * len(market) and returns.std() > 0 and market.std() > 0:
        earlier, same, later = (abs(np.corrcoef(returns, np.roll(market, lag)[path.ends])[0, 1]) for lag in (1, 0, -1))
        if max(earlier, later) > same + 3 / np.sqrt(len(returns)):
            note = say("The series follows the market of the day before or after, so its dates look a day off.")
            notes.append(Caveat(note, say("Date each value by the close that it was taken at.")))
    return notes
