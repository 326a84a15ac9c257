"""Whether backtests earned more than their own list, held at their average exposure."""

from collections.abc import Sequence

import pandas as pd

from ktdfin.analysis import BacktestAnalysis, by_date


def daily_edge(analyses: Sequence[BacktestAnalysis]) -> pd.DataFrame:
    """By date: ``selection``, with trades during the day, and ``timing`` of factors. Each is less the list's own."""
    return by_date(map(_edge_of, analyses))


def _edge_of(analysis: BacktestAnalysis) -> pd.DataFrame:
    found = analysis.extended
    own_list = analysis.own_list
    assert found is not None and analysis.curves is not None
    if analysis.positions is None and own_list and own_list.over_index is not None:
        # A NAV does not show how much of the list it held, so that is fitted.
        index = analysis.curves["benchmark"] / analysis.curves["benchmark"].shift(fill_value=1.0) - 1
        list_return = own_list.over_index.sum(axis=1) + found.exposures["market"].mean() * index
        held = found.returns.cov(list_return) / list_return.var()
        return pd.DataFrame({"selection": found.returns - held * list_return, "timing": 0.0})
    selection = found.daily_return()
    if own_list and own_list.daily is not None:
        selection = own_list.daily
    timing = found.factor_timing - (own_list.factor_timing if own_list else 0.0)
    return pd.DataFrame({"selection": selection + found.daily_return("timing"), "timing": timing})
