"""Whether backtests earned more than their own list, held at their average exposure."""

from collections.abc import Sequence

import pandas as pd

from ktdfin.auditing._by_date import by_date
from ktdfin.auditing._results import BacktestAnalysis


def daily_edge(analyses: Sequence[BacktestAnalysis]) -> pd.DataFrame:
    """By date: ``selection`` over the list, with trades during the day, and ``timing`` of the market and factors."""
    edges = []
    for analysis in analyses:
        found = analysis.extended
        assert found is not None
        selection = found.daily_return()
        if analysis.own_list and analysis.own_list.daily is not None:
            selection = analysis.own_list.daily
        edges.append(
            pd.DataFrame({"selection": selection + found.daily_return("timing"), "timing": found.factor_timing})
        )
    return by_date(edges)
