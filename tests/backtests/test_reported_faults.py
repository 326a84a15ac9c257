"""Faults and layouts that people reported in public backtesters, against returns from a separate ledger."""

from pathlib import Path

import pytest

from ktdfin import audit

CASES = Path(__file__).parent / "cases"


def audited(name, market, **options):
    result = audit(CASES / name, market, **options)
    return result.backtests[0], result.verdicts[0]


def percent(analysis):
    return 100 * analysis.metrics["total_return"]


@pytest.mark.parametrize(
    ("name", "cash", "expected"),
    [
        # The short position owes INTC's dividend of 0.125 on 1,500 shares.
        ("is-short-flag/trades.csv", 2e5, 15.20 - 0.094),
        ("is-short-flag/trades_01.csv", 2e5, 15.20 - 0.094),
        ("short-margin-set-aside", None, -2.08),
        ("yahoo-close-split-only", 1e5, 19.59),
        ("adjusted-two-trades", 1e5, 85.18),
        ("ticker-renamed", 1e5, -28.41),
        ("lumibot-trades", 1e5, 1.24),
        ("ai-hedge-fund-table", 1e5, -1.908),
    ],
)
def test_sound_books_pass_with_their_return(sp500, name, cash, expected):
    analysis, verdict = audited(name, sp500, cash=cash)
    assert percent(analysis) == pytest.approx(expected, abs=0.006)
    assert verdict.books.status == "not_found"


@pytest.mark.parametrize(
    ("name", "prices", "cash", "expected"),
    [
        ("freqtrade-result/trades.csv", "freqtrade-result/prices.csv", 1e4, -5.885),
        ("freqtrade-result/backtest-result.json", "freqtrade-result/prices.csv", 1e4, -5.885),
        ("tradingagents-price-cache/trades.csv", "tradingagents-price-cache/data_cache", 1e5, 0.534),
    ],
)
def test_sound_books_pass_on_their_own_prices(name, prices, cash, expected):
    analysis, verdict = audited(name, CASES / prices, cash=cash)
    assert percent(analysis) == pytest.approx(expected, abs=6e-4)
    assert verdict.books.status == "not_found"


@pytest.mark.parametrize(
    ("name", "claimed", "true"), [("split-ignored", 271.44, -2.77), ("dividend-paid-twice", 6.77, 0.48)]
)
def test_a_corporate_action_that_was_mishandled_is_found(sp500, name, claimed, true):
    analysis, verdict = audited(name, sp500)
    assert percent(analysis) == pytest.approx(true, abs=0.005)
    assert verdict.books.status == "found"
    assert verdict.books.summary.startswith(f"It claims a return of {claimed:+.2f}%, and its trades give {true:+.2f}%.")
    assert 100 * verdict.books.facts["worth"]["ledger_break"] == pytest.approx(claimed - true, abs=0.01)


def test_profit_after_a_delisting_is_a_fault_and_no_timing(sp500):
    analysis, verdict = audited("traded-after-delisting", sp500, cash=1e5)
    assert verdict.books.status == "found"
    assert verdict.books.summary.startswith("It claims a return of +20.00%, and its trades give +0.38%.")
    assert percent(analysis) == pytest.approx(0.38, abs=0.005)
    assert analysis.attribution.rows["timing"] == pytest.approx(0, abs=1e-6)


def test_a_split_that_the_prices_lack_is_a_doubt():
    _, verdict = audited("price-file-misses-split/trades.csv", CASES / "price-file-misses-split/prices.csv", cash=1e5)
    assert verdict.books.status == "inconclusive"
    assert "DIS 2024-03-01" in verdict.books.summary


def test_deposits_are_no_return(sp500):
    analysis, verdict = audited("nav-with-deposit-column", sp500, model_free=True, universe="members")
    assert percent(analysis) == pytest.approx(12.02, abs=0.005)
    assert verdict.skill.status != "found"


def test_skill_is_not_found_while_look_ahead_is_untested(sp500):
    _, verdict = audited("one-bar-lookahead", sp500, cash=1e5, model_free=True)
    assert (verdict.skill.status, verdict.skill.reason) == ("inconclusive", "lookahead")


@pytest.mark.parametrize(
    ("name", "expected", "end"),
    [("rqalpha-report-folder/report", 0.248, "2024-03-29"), ("capital-from-nav-unpriced/run", 29.916, "2024-10-25")],
)
def test_the_capital_comes_from_the_tables_of_value(csi300, name, expected, end):
    analysis, verdict = audited(name, csi300)
    assert (analysis.backtest.cash, str(analysis.backtest.end)) == (pytest.approx(500_000, abs=0.01), end)
    assert percent(analysis) == pytest.approx(expected, abs=6e-4)
    assert verdict.books.status != "found"


def test_a_return_is_dated_at_the_end_of_its_period(csi300):
    analysis, _ = audited("returns-with-next-date", csi300)
    assert percent(analysis) == pytest.approx(5.06, abs=0.005)
    # The exchanges were closed from 2022-01-31 to 2022-02-06.
    assert (str(analysis.backtest.start), str(analysis.backtest.end)) == ("2022-02-07", "2023-01-31")


def test_an_old_copy_in_an_archive_replaces_nothing(simulated):
    _, verdict = audited("zip-with-old-copy/run.zip", simulated, cash=1e5)
    assert verdict.books.status == "found"
    assert verdict.books.summary.startswith("It claims a return of +50.00%")


def test_an_archive_may_hold_two_agents(simulated):
    verdicts = audit(CASES / "zip-two-agents/runs.zip", simulated, cash=1e5).verdicts
    assert [(each.agent, each.books.status) for each in verdicts] == [("gpt", "not_found"), ("qwen", "untested")]


def test_a_benchmark_in_percent_is_doubted(simulated):
    benchmark = CASES / "benchmark-in-percent/benchmark.csv"
    analysis, _ = audited("benchmark-in-percent/trades.csv", simulated, cash=1e5, benchmark=benchmark)
    assert any("its unit is in doubt" in str(caveat.text) for caveat in analysis.caveats)


def test_a_log_of_decisions_follows_the_rule_for_ratings(sp500):
    analysis, _ = audited("decision-log/decisions.csv", sp500, rules="us,fee=0")
    ratings = analysis.backtest.ratings
    cash, shares, invested = 100_000.0, {"AMZN": 0.0, "NFLX": 0.0}, {"AMZN": 0.0, "NFLX": 0.0}
    for day, rated in ratings.groupby("date"):
        row = sp500.times.searchsorted(day.to_datetime64()) + 1
        wanted = invested | {
            each.symbol: 0.5 * (each.rating == "Buy") for each in rated.itertuples() if each.rating != "Hold"
        }
        if wanted != invested:
            opens = {symbol: sp500.open[row, sp500.columns[symbol]] for symbol in shares}
            equity = cash + sum(shares[symbol] * opens[symbol] for symbol in shares)
            shares = {symbol: wanted[symbol] * equity / opens[symbol] for symbol in shares}
            cash, invested = equity * (1 - sum(wanted.values())), wanted
    equity = cash + sum(shares[symbol] * sp500.close[row, sp500.columns[symbol]] for symbol in shares)
    assert len(ratings) == 44
    assert analysis.metrics["total_return"] == pytest.approx(equity / 100_000 - 1)


def test_directions_give_the_return_that_their_source_reports(sp500):
    analysis, _ = audited("decision-log/directions.csv", sp500, fill="close", rules="us,fee=0")
    assert percent(analysis) == pytest.approx(-2.34, abs=0.005)
