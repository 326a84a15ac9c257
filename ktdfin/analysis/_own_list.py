"""What the agent's own list earned. Any pick from a list that was made with hindsight beats the market."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ktdfin.analysis._positions import Positions
from ktdfin.attribution import Attribution, FactorModel, estimation_universe
from ktdfin.backtests import Backtest, Universe
from ktdfin.market import Market, lagged


@dataclass(frozen=True, eq=False)
class OwnList:
    """The whole list at the agent's average exposure, kept in equal parts or bought once, whichever did better.

    Attributes
    ----------
    daily
        The agent's daily selection, less the list's. None where the list is unknown, as for a NAV.
    stated
        False where the stocks that were traded stand in for the list.
    over_index
        The list's daily return over the index, split into ``market``, ``style``, ``industry`` and ``selection``.
        None where the list is unknown, or is the index itself.
    factor_timing
        The list's own, which comes from its stocks' styles changing.
    """

    daily: pd.Series | None
    stated: bool
    over_index: pd.DataFrame | None = None
    factor_timing: pd.Series | float = 0.0


def own_list_of(
    backtest: Backtest, model: FactorModel, days: range, extended: Attribution, positions: Positions | None, live: bool
) -> OwnList | None:
    """None where selection is already measured against all that the agent could choose, with no hindsight in it."""
    outside_index = positions is not None and positions.outside_index
    universe = backtest.universe
    stated = True
    if backtest.arm.shuffle:
        universe = "members"  # whatever the list, its stocks show the bars of members drawn at random
    elif live and not isinstance(universe, tuple):
        universe = "members"  # The stocks that it traded were not chosen with hindsight, so they are its picks.
    elif universe is None or (universe == "members" and outside_index):
        if positions is None:
            return OwnList(None, stated=False)
        universe = tuple(model.market.symbols[column] for column in positions.columns)
        stated = False
    # A market too small for a regression is explained by its index, which its own stocks may all have beaten.
    if universe == "members" and model.beta is None:
        return None

    specific = model.overnight.specific[days.start : days.stop]
    listed = _listed(model.market, days, universe, outside_index) & np.isfinite(specific)
    specific = np.nan_to_num(specific)
    exposure = extended.exposures["market"].mean() if positions is None else positions.usual_weights.sum()
    ways_to_hold = [_scaled(listed, exposure)]
    if universe != "members":
        # Bought once, a list of winners earns more than in equal parts, since its best stocks grow.
        growth = np.cumprod(1 + np.nan_to_num(model.market.returns[days.start : days.stop]), axis=0)
        ways_to_hold.append(_scaled(listed * np.nan_to_num(lagged(growth), nan=1.0), exposure))
    if positions and not stated:
        # A few token holdings would dilute a list of winners, so it is also weighted by the money held.
        by_money = np.zeros(listed.shape)
        by_money[:, positions.columns] = listed[:, positions.columns] * positions.usual_weights
        ways_to_hold.append(by_money)
    weights = max(ways_to_hold, key=lambda way: np.vdot(way, specific))
    over_index = pd.DataFrame(_over_index(weights, model, days), extended.daily.index)
    factor_timing = over_index.pop("factor_timing")
    beyond_list = extended.daily_return() - over_index["selection"]
    return OwnList(beyond_list, stated, None if universe == "members" else over_index, factor_timing)


def _scaled(sizes: np.ndarray, exposure: float) -> np.ndarray:
    """Weights in proportion to `sizes`, which add up to `exposure` on each day that has any."""
    return exposure * sizes / np.maximum(sizes.sum(axis=1, keepdims=True), np.finfo(float).tiny)


def _listed(market: Market, days: range, universe: Universe, outside_index: bool) -> np.ndarray:
    """Days by securities: what the agent could choose. A list counts only as far as the agent kept to the index."""
    rows = slice(days.start, days.stop)
    members = estimation_universe(market)[rows]
    if not isinstance(universe, tuple):
        return members
    listed = np.zeros(len(market.symbols), bool)
    listed[[market.columns[symbol] for symbol in universe if symbol in market.columns]] = True
    return listed & (market.traded[rows] if outside_index else members)


def _over_index(weights: np.ndarray, model: FactorModel, days: range) -> dict[str, np.ndarray]:
    rows = slice(days.start, days.stop)
    leg = model.overnight
    exposures = leg.loadings.of_portfolio(weights, rows)
    factor_returns = np.column_stack([part[rows] for part in leg.factors])
    by_factor = exposures * factor_returns
    first_industry = 1 + len(model.styles)
    return {
        "market": by_factor[:, 0] - weights.sum(axis=1) * np.nan_to_num(model.market.benchmark.returns[rows]),
        "style": by_factor[:, 1:first_industry].sum(axis=1),
        "industry": by_factor[:, first_industry:].sum(axis=1),
        "selection": (weights * np.nan_to_num(leg.specific[rows])).sum(axis=1),
        "factor_timing": by_factor.sum(axis=1) - factor_returns @ exposures.mean(axis=0),
    }
