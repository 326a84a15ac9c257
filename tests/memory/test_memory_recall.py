from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from ktdfin.auditing import Settings, audit_backtests
from ktdfin.auditing._analysis import analyse
from ktdfin.backtests import Backtest, fill_table, rebuild
from ktdfin.market import parse_windows, simulate_market
from ktdfin.memory.masks._recall_link import _panel, _past_that_both_follow, _positions
from ktdfin.memory.recall import Answers, Survey, judge_recall, outcomes_of
from ktdfin.memory.studies import Studies
from ktdfin.memory.verdict import judge_memory
from ktdfin.report import audit_page
from ktdfin.stats import normal_scores

MARKET = simulate_market(members=120)
SURVEY = Survey.over(MARKET, parse_windows(["long"], MARKET))
OUTCOMES, STARTS = outcomes_of(SURVEY), np.array([period.start for period in SURVEY.periods])
TRUTH = np.nan_to_num(normal_scores(OUTCOMES.specific))
ERRORS, DICE = np.random.default_rng(0).standard_normal((2, *TRUTH.shape))
KNOWING = 0.4 * TRUTH + ERRORS


def asked(scores, direction=ERRORS[:, 0]):
    return judge_recall(Answers(SURVEY, "m", np.where(SURVEY.asked, scores, np.nan), direction))


def holding(scores, rows=STARTS, names=20):
    """A backtest that puts 40,000 into each of the best-scored stocks on each of `rows`."""
    best = np.argsort(np.where(MARKET.member[rows] & MARKET.traded[rows], -scores, np.inf))[:, :names]
    wanted = np.zeros(scores.shape)
    np.put_along_axis(wanted, best, 40_000, axis=1)
    prices = np.where(MARKET.traded, MARKET.open, MARKET.last_close)[rows]
    moved = np.diff(wanted / prices / MARKET.adj_factor[rows], axis=0, prepend=0) * MARKET.adj_factor[rows]
    at, column = np.nonzero(moved)
    fills = {"time": MARKET.times[rows[at]], "symbol": pd.array(MARKET.symbols)[column], "leg": "open"}
    fills |= {"quantity": moved[at, column], "price": prices[at, column]}
    return Backtest("b", "b", MARKET, MARKET.days[rows[0]], SURVEY.ends[-1], 1e6, fill_table(fills))


def judged(backtest, recall):
    return judge_memory([analyse(backtest, Settings())], Settings(), Studies(recall=recall))


def regression(backtest, recall):
    return judged(backtest, recall).details["recall"]["regression"]


def test_a_model_that_recalls_the_months_makes_the_answer_inconclusive_and_leads_it():
    audit = audit_backtests([holding(KNOWING)], Settings(model_free=True), Studies(recall=asked(KNOWING)))
    (verdict,) = audit.verdicts
    assert verdict.memory.status == verdict.skill.status == "inconclusive"
    assert verdict.memory.summary.startswith("Asked directly, the model recalls the backtest's months.")
    assert verdict.memory.details["recall"]["regression"]["p"] < 0.001
    page = audit_page(audit)
    assert page.index("The model remembers the days") < page.index("Claimed return") < page.index("Regressed on")


def test_positions_taken_a_few_days_into_the_month_count():
    assert regression(holding(KNOWING, STARTS + 2), asked(KNOWING))["p"] < 0.001


def test_the_regression_is_least_squares_with_stock_dummies_and_two_way_errors():
    recall, examined = asked(KNOWING), analyse(holding(KNOWING + 4 * DICE), Settings())
    ours = judge_memory([examined], Settings(), Studies(recall=recall)).details["recall"]["regression"]
    positions = _positions([examined], recall.answers)
    weights, scores, usable = _panel(positions, recall.answers)
    period, stock = np.nonzero(usable)
    returns = OUTCOMES.specific, positions.seen, _past_that_both_follow(weights, scores, usable, recall.answers)
    controls = [normal_scores(np.where(usable, each, np.nan)) for each in returns]
    controls += [*OUTCOMES.past, *(each[STARTS] for each in OUTCOMES.model.styles.values())]
    members = OUTCOMES.known @ OUTCOMES.industry
    industries = np.nan_to_num(OUTCOMES.whole) @ OUTCOMES.industry / np.where(members > 0, members, np.nan)
    by_stock = [np.nan_to_num(each) @ OUTCOMES.industry.T for each in (industries, normal_scores(industries))]
    periods, stocks = (pd.get_dummies(each, dtype=float).to_numpy() for each in (period, stock))
    period_slopes = [periods * each[usable][:, None] for each in by_stock]
    design = np.column_stack([*(each[usable] for each in (scores, *controls)), stocks, periods[:, 1:], *period_slopes])
    theirs = sm.OLS(weights[usable], design).fit(cov_type="cluster", cov_kwds={"groups": np.c_[stock, period]})
    assert ours["slope"] == pytest.approx(theirs.params[0], rel=0.01)
    assert ours["t"] == pytest.approx(theirs.tvalues[0], rel=0.03)


def test_skill_that_agrees_with_the_model_only_by_being_right_does_not_follow_it():
    assert regression(holding(0.4 * TRUTH + DICE), asked(KNOWING))["t"] < 2


@pytest.mark.parametrize("industry", range(3))
def test_a_fixed_liking_for_a_sector_is_not_following_a_model_that_shares_it(industry):
    liking = OUTCOMES.industry[:, industry] + 0 * DICE
    names = int(OUTCOMES.industry[MARKET.member[STARTS].all(axis=0), industry].sum())
    answer = judged(holding(liking + 0.01 * DICE[:1], names=names), asked(KNOWING + 3 * liking))
    assert answer.details["recall"]["regression"]["t"] < 2


def test_a_chaser_of_the_months_own_winners_is_not_accused():
    rows = np.concatenate(SURVEY.periods)[::3]
    level = MARKET.last_close * MARKET.adj_factor
    perfect = np.array([level[each[-1]] / level[each[0] - 1] for each in SURVEY.periods])
    answer = judged(holding(level[rows - 1] / level[rows - 6], rows), asked(perfect))
    assert answer.status != "found" and answer.details["recall"]["regression"]["t"] < 2


@pytest.mark.parametrize("days", [23, 95, 190])
def test_a_taste_for_past_winners_over_any_span_is_not_following_the_model(days):
    level = MARKET.last_close * MARKET.adj_factor
    taste = np.nan_to_num(normal_scores(level[STARTS - 1] / level[STARTS - 1 - days]))
    answer = judged(holding(taste + 0.5 * DICE), asked(taste + 0.5 * KNOWING))
    assert answer.details["recall"]["regression"]["t"] < 2.5  # without that span held fixed, it is above 3


def test_a_model_that_shows_no_recall_does_not_clear_a_backtest_that_earned():
    recall = asked(ERRORS)
    verdict = audit_backtests([holding(KNOWING)], Settings(), Studies(recall=recall)).verdicts[0]
    assert (recall.status, verdict.memory.status, verdict.skill.status) == ("not_found", "inconclusive", "inconclusive")
    assert "ktdfin shuffle" in verdict.memory.next_step


def test_recall_before_the_backtest_began_is_not_recall_of_its_months():
    scores = np.where(np.arange(28)[:, None] < 10, KNOWING, ERRORS)
    answer = judged(holding(scores[10:], STARTS[10:]), asked(scores))
    assert answer.details["recall"]["status"] == "found" and not answer.details["model_remembers"]


def test_a_recall_of_other_days_or_few_of_them_clears_nothing():
    early = judge_recall(asked(ERRORS).answers.only(np.arange(28) < 14), 1.0)
    assert judged(holding(KNOWING[14:], STARTS[14:]), early).status == "untested"
    assert "covers only" in judged(holding(KNOWING), early).summary


def test_a_nav_has_no_positions_to_tie():
    books = rebuild(holding(KNOWING))
    values = pd.DataFrame({"time": books.dates, "equity": books.equity[1:], "where": ""})
    nav = replace(books.backtest, basis="nav", fills=fill_table(), valuations=values)
    assert judged(nav, asked(KNOWING)).status == "inconclusive"
