"""The report on strategies' code. It is apart from the others, so that an audit need not import the sandbox."""

from ktdfin.display import notebook_html
from ktdfin.report._page import embedded
from ktdfin.report.strategy import _answers  # noqa: F401  It registers its words.
from ktdfin.report.strategy._page import print_strategies, strategy_page
from ktdfin.strategies import StrategyAudit

__all__ = ["print_strategies", "strategy_page"]

notebook_html.register(StrategyAudit, lambda audit: embedded(strategy_page(audit)))
