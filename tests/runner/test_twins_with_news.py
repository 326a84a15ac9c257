"""The twins of a run get the market's news and fundamentals under their own labels."""

import pandas as pd
import pytest
from support.verifying import MARKET, STOCKS

import ktdfin
from ktdfin.market import with_dated

NAMES = {security.symbol: security.name for security in MARKET.securities}
EVE = MARKET.periods("2024-01-02", "2024-01-02").start - 1
WITH_TEXT = with_dated(
    MARKET,
    news=[
        pd.DataFrame(
            [(pd.Timestamp("2023-12-29 12:00"), each, f"{NAMES[each]} opens a plant", "") for each in STOCKS],
            columns=["published", "symbol", "title", "text"],
        )
    ],
    fundamentals=[
        pd.DataFrame(
            [
                (pd.Timestamp("2023-12-28"), each, None, "eps", MARKET.close[EVE, MARKET.columns[each]] / (10 + rank))
                for rank, each in enumerate(STOCKS)
            ],
            columns=["published", "symbol", "period_end", "item", "value"],
        )
    ],
)


class Reader:
    """Notes what it reads at the start of each episode, and buys its whole list."""

    def __init__(self, seen):
        self.seen, self.has_bought = seen, False

    def decide(self, view):
        if self.has_bought:
            return []
        self.has_bought = True
        closes = view.history("close", 1, view.universe).iloc[-1]
        ratios = {label: closes[label] / view.fundamentals(label)["eps"].value for label in view.universe}
        self.seen.append((ratios, view.news(hours=200)))
        return [ktdfin.Order(label, "BUY", 0.16) for label in ratios]


@pytest.mark.parametrize(("news", "reason"), [(True, "undisguised"), (False, "bounded")])
def test_twins_read_the_same_ratios_and_stories_and_only_stories_keep_memory_open(tmp_path, news, reason):
    seen = []
    options = {"window": "2024-01-02:2024-03-29", "universe": STOCKS, "twins": 4, "mask": "bright", "progress": False}
    result = ktdfin.run(WITH_TEXT, agent=lambda: Reader(seen), news=news, out=tmp_path, **options)
    assert result.verdicts[0].memory.reason == reason
    assert len(seen) == 5
    for ratios, articles in seen:
        assert sorted(ratios.values()) == pytest.approx([10, 11, 12, 13, 14, 15], rel=0.01)
        expected = {(label, f"{NAMES[label]} opens a plant") for label in ratios if news}
        assert {(each.stock_id, each.title) for each in articles} == expected
