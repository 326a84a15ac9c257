"""Where a return came from: the factor regression, the split of each day's profit, and the metrics."""

from ktdfin.attribution._active import Active, pool_active
from ktdfin.attribution._after_trades import HORIZONS, AfterTrades, after_trades, pool_after_trades
from ktdfin.attribution._benchmark import BenchmarkChoice, benchmark_portfolio
from ktdfin.attribution._brinson import against_benchmark, nav_against_benchmark
from ktdfin.attribution._decompose import ROWS, Attribution, by_period, decompose, drawdowns, money_at_work, widened
from ktdfin.attribution._exposures import estimation_universe
from ktdfin.attribution._metrics import METRICS, benchmark_path, book_metrics, decision_metrics, return_metrics
from ktdfin.attribution._model import FACTOR_SETS, FactorModel, Leg, factor_model
from ktdfin.attribution._names import factor_name, factor_name_with_code
from ktdfin.attribution._nav import nav_path, regress_nav
from ktdfin.attribution._premia import premia_of
from ktdfin.attribution._random import RandomPortfolios, random_portfolios
from ktdfin.attribution._regression import FactorReturns, regress
from ktdfin.attribution._risk import Risk, pool_risk

__all__ = [
    "FACTOR_SETS",
    "HORIZONS",
    "METRICS",
    "ROWS",
    "Active",
    "AfterTrades",
    "Attribution",
    "BenchmarkChoice",
    "FactorModel",
    "FactorReturns",
    "Leg",
    "RandomPortfolios",
    "Risk",
    "after_trades",
    "against_benchmark",
    "benchmark_path",
    "benchmark_portfolio",
    "book_metrics",
    "by_period",
    "decision_metrics",
    "decompose",
    "drawdowns",
    "estimation_universe",
    "factor_model",
    "factor_name",
    "factor_name_with_code",
    "money_at_work",
    "nav_against_benchmark",
    "nav_path",
    "pool_active",
    "pool_after_trades",
    "pool_risk",
    "premia_of",
    "random_portfolios",
    "regress",
    "regress_nav",
    "return_metrics",
    "widened",
]
