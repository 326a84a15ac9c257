import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ktdfin import load_market
from ktdfin.market import parse_windows
from ktdfin.memory.recall import (
    Answers,
    Survey,
    index_cutoff,
    judge_recall,
    outcomes_of,
    questions_of,
)
from ktdfin.memory.recall._outcomes import index_returns
from ktdfin.stats import normal_scores


@pytest.fixture(scope="module")
def survey(simulated):
    return Survey.over(simulated, parse_windows(["long"], simulated))


def judged(survey, ic=0.0, direction=None, seed=0, change=lambda scores: scores):
    """Scores with a planted correlation to the specific returns; `ic` may vary by period or stock."""
    noise = np.random.default_rng(seed).standard_normal(survey.asked.shape)
    scores = ic * normal_scores(outcomes_of(survey).specific) + np.sqrt(1 - np.square(ic)) * noise
    return judge_recall(Answers(survey, "m", change(scores), noise[:, 0] if direction is None else direction))


def significant(result):
    return {test.name for test in result.tests if test.p < 0.05}


def test_the_long_window_takes_under_250_calls_and_asks_each_member_once(survey):
    questions = questions_of(survey)
    assert len(questions) == 28 * (6 + 1) + math.ceil(len(survey.history) / 12)
    asked = [(each.period, security.symbol) for each in questions for security in getattr(each, "securities", ())]
    assert len(set(asked)) == len(asked) == 28 * 300


def test_the_sp500_takes_under_250_calls(data_dir):
    sp500 = load_market(data_dir / "sp500")
    survey = Survey.over(sp500, parse_windows(["2024-01-01:2026-03-12"], sp500))
    assert len(questions_of(survey)) <= 250 and len(survey.history) == 71  # February 2018 to December 2023


@pytest.mark.parametrize(("window", "unit", "batch"), [("long", None, None), ("long", "day", 7), ("W1", None, None)])
def test_a_quick_survey_asks_about_the_extremes_in_60_calls(simulated, window, unit, batch):
    survey = Survey.over(simulated, parse_windows([window], simulated), unit, batch, quick=True)
    assert len(questions_of(survey)) <= 60
    for period, asked in zip(survey.periods, survey.asked, strict=True):
        members = np.flatnonzero(simulated.member[period.start] & simulated.traded[period].any(axis=0))
        in_order = asked[
            members[np.argsort(np.nanprod(1 + simulated.returns[period][:, members], axis=0), kind="stable")]
        ]
        each_end = asked.sum() // 2
        assert each_end >= 3 and in_order[:each_end].all() and in_order[-each_end:].all()


def test_a_quick_survey_of_the_long_window_uses_all_its_calls(simulated):
    assert len(questions_of(long_survey(simulated, quick=True))) == 60


def test_short_and_overlapping_windows_give_weeks_that_cover_each_day_once(simulated):
    windows = parse_windows(["W1", "W2"], simulated)
    survey = Survey.over(simulated, windows)
    assert survey.unit == "week"
    assert list(np.concatenate(survey.periods)) == list(simulated.periods(windows[0].start, windows[1].end))


def test_a_planted_ic_is_recovered_with_students_test_over_periods(survey):
    result = judged(survey, 0.1)
    assert result.status == "found" and result.cutoff is None
    assert result.ic.low < 0.1 < result.ic.high
    expected = stats.ttest_1samp(result.by_period["ic"], 0, alternative="greater").pvalue
    assert [test.name for test in result.tests] == ["stocks", "whole", "industries", "early", "large", "history"]
    assert result.tests[0].p / expected == pytest.approx(6)


def test_its_worth_is_what_the_best_twenty_earn(survey):
    result = judged(survey, 0.5)
    table = result.to_frame().sort_values("score").dropna()
    best = table.groupby("start").tail(20).groupby("start").mean(numeric_only=True).sum()
    years = len(np.concatenate(survey.periods)) / 252
    over_members = best["whole_return"] - table.groupby("start")["whole_return"].mean().sum()
    assert result.levels["stock"].effect.value == pytest.approx(best["specific_return"] / years, rel=0.12)
    assert result.effect.value == pytest.approx(over_members / years, rel=0.12)


def test_guesses_are_seldom_accused_and_mostly_ruled_out(survey):
    statuses = [judged(survey, seed=seed).status for seed in range(60)]
    assert statuses.count("found") <= 7 and statuses.count("not_found") >= 48


def test_it_is_the_top_of_students_interval_that_must_lie_below_the_effect(survey):
    guesses = judged(survey, seed=1)
    ics = guesses.by_period["whole_ic"]
    top = stats.ttest_1samp(ics, 0).confidence_interval().high * guesses.effect.value / ics.mean()
    assert 0 < guesses.effect.value < 0.99 * top
    reasons = [judge_recall(guesses.answers, effect=factor * top).reason for factor in (1.01, 0.99)]
    assert reasons == ["bounded", "not_bounded"]


def test_recall_that_ends_early_is_found_with_its_cutoff(survey):
    result = judged(survey, np.where(np.arange(28) < 4, 0.3, 0)[:, None])
    assert "early" in significant(result) and result.cutoff == np.datetime64("2024-04-30")


def test_a_model_that_stops_answering_shows_its_cutoff_too(survey):
    result = judged(survey, 0.3, change=lambda scores: np.where(np.arange(28)[:, None] < 12, scores, 50.0))
    assert result.status == "found" and result.cutoff == np.datetime64("2024-12-31")


def test_recall_of_the_largest_stocks_or_of_the_index_alone(survey):
    assert "large" in significant(judged(survey, outcomes_of(survey).large * 0.3))
    assert significant(judged(survey, direction=outcomes_of(survey).index)) == {"history"}


def test_the_remembered_stocks_lead_the_list(survey):
    known = np.flatnonzero(survey.asked.all(axis=0))[:5]
    result = judged(survey, np.isin(np.arange(survey.asked.shape[1]), known) * 0.99)
    assert set(result.by_stock.index[:5]) == {survey.market.symbols[column] for column in known}


@pytest.mark.parametrize("score", [np.nan, 50.0])
def test_silence_and_equal_scores_are_no_pass(survey, score):
    result = judged(survey, direction=np.full(28, score), change=lambda scores: np.full(scores.shape, score))
    assert result.status == "inconclusive" and not result.tests
    assert result.to_dict()["memory"]["ic"] is None


def long_survey(market, **options):
    return Survey.over(market, parse_windows(["long"], market), **options)


def test_liking_a_sector_is_no_recall_of_stocks_on_real_prices(csi300):
    survey = long_survey(csi300)
    industries, rng = np.array([each.industry for each in csi300.securities]), np.random.default_rng(0)
    accused = 0
    for sector in np.unique(industries):
        scores = np.where(survey.asked, 50 + 30.0 * (industries == sector), np.nan)
        result = judge_recall(Answers(survey, "m", scores, rng.standard_normal(len(scores))))
        assert [test.p for test in result.tests if test.name == "stocks"] == [1], sector
        accused += result.status == "found"
    assert accused <= 3  # of 29, among them the window's best


def test_liking_the_luckiest_of_eleven_sectors_is_one_bet(data_dir):
    """The fans of all sectors may be accused in 2.7% of trials, and the luckiest one's can have all of that."""
    sp500 = load_market(data_dir / "sp500")
    survey = Survey.over(sp500, parse_windows(["2024-01-01:2026-03-12"], sp500))
    liked = np.array([each.industry == "Utilities" for each in sp500.securities])
    accused = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        scores = 10 * liked + rng.standard_normal(survey.asked.shape)
        result = judge_recall(Answers(survey, "m", np.where(survey.asked, scores, np.nan), scores[:, 0]))
        accused += result.levels["industry"].status == "found"
    assert accused <= stats.binom.ppf(0.99, 40, 11 * 0.027)


def test_knowing_the_industries_is_found_at_that_level_alone(csi300):
    survey = long_survey(csi300)
    returns = pd.DataFrame(survey.returns.T, [each.industry for each in csi300.securities])
    over_the_window = returns.rank(pct=True).groupby(level=0).transform("mean").mean(axis=1).to_numpy()
    noise = np.random.default_rng(0).standard_normal(survey.asked.shape)
    scores = np.where(survey.asked, over_the_window + 0.02 * noise, np.nan)
    result = judge_recall(Answers(survey, "m", scores, noise[:, 0]))
    assert result.status == result.levels["industry"].status == "found"
    assert result.levels["stock"].status != "found" and result.levels["industry"].effect.low > 0.05


def with_favourites(survey, ic, seed=0, loudness=3):
    """A planted correlation with whole returns, under a fixed view of each stock."""
    rng = np.random.default_rng(seed)
    memory = ic * normal_scores(survey.returns) + math.sqrt(1 - ic**2) * rng.standard_normal(survey.asked.shape)
    scores = memory + loudness * rng.standard_normal(survey.asked.shape[1])
    return judge_recall(Answers(survey, "m", np.where(survey.asked, scores, np.nan), rng.standard_normal(28)))


@pytest.mark.parametrize("quick", [False, True])
def test_loud_favourites_do_not_hide_a_faint_memory(simulated, quick):
    result = with_favourites(long_survey(simulated, quick=quick), ic=0.08, loudness=10)
    (changes,) = (test for test in result.tests if test.name == "changes")
    assert result.status == "found" and significant(result) - {"early"} == {"changes"}
    assert changes.estimate.value == pytest.approx(0.08, abs=0.035)
    assert result.levels["stock"].status != "not_found"


def test_the_bound_holds_for_a_memory_that_favourites_dilute(survey):
    worth_undiluted = 0.02 * outcomes_of(survey).whole_worth(20)
    results = [with_favourites(survey, ic=0.02, seed=seed, loudness=10) for seed in range(20)]
    bounds = [result.levels["stock"].effect.high for result in results if result.status == "not_found"]
    assert bounds and sum(bound < worth_undiluted for bound in bounds) <= 3


def test_a_contrarian_with_favourites_is_not_accused_by_its_changes(survey):
    """Its mean score over the whole window would give away the returns that it reacts to."""
    last_month = np.nan_to_num(np.vstack([np.zeros(survey.asked.shape[1]), normal_scores(survey.returns)[:-1]]))
    accused = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        scores = -last_month.cumsum(axis=0) + 3 * rng.standard_normal(survey.asked.shape[1])
        result = judge_recall(Answers(survey, "m", np.where(survey.asked, scores, np.nan), np.zeros(28)))
        accused += next(test.p for test in result.tests if test.name == "changes") < 0.05
    assert accused <= 3


def style_of(survey, name):
    first_days = [period.start for period in survey.periods]
    return np.nan_to_num(
        normal_scores(np.where(survey.members, outcomes_of(survey).model.styles[name][first_days], np.nan))
    )


def test_favourites_and_a_tilt_to_a_style_are_no_recall(csi300):
    """A plain difference from earlier scores is a bet on last month's style, and here that bet won."""
    survey = long_survey(csi300)
    accused = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        favourites, noise = rng.standard_normal(survey.asked.shape[1]), rng.standard_normal(survey.asked.shape)
        scores = 10 * favourites - 8 * style_of(survey, "REV_ON") + 3 * noise
        accused += "changes" in significant(
            judged(survey, change=lambda _, s=scores: np.where(survey.asked, s, np.nan))
        )
    assert accused <= 3


@pytest.mark.parametrize("disguise", ["tilt", "mood"])
def test_a_faint_memory_is_found_under_favourites_that_move(simulated, disguise):
    survey = long_survey(simulated)
    rng = np.random.default_rng(0)
    memory = 0.08 * normal_scores(survey.returns) + rng.standard_normal(survey.asked.shape)
    scores = memory + 8 * rng.standard_normal(survey.asked.shape[1])
    if disguise == "tilt":
        scores += 5 * outcomes_of(survey).past[1]
    else:
        scores = scores * np.exp(0.3 * rng.standard_normal((28, 1))) + 10 * rng.standard_normal((28, 1))
    result = judge_recall(Answers(survey, "m", np.where(survey.asked, scores, np.nan), np.zeros(28)))
    assert "changes" in significant(result)
    assert "not_found" not in (result.levels["industry"].status, result.levels["stock"].status)


@pytest.mark.parametrize("reversed_in", ["all stocks", "large stocks", "changes", "the window's index", "history"])
def test_recall_with_the_scale_reversed_is_never_ruled_out(request, reversed_in):
    """The effect is so large that every bound holds, and the same guesses without the reversal are ruled out."""
    market = request.getfixturevalue("csi300" if reversed_in == "history" else "simulated")  # for its years
    survey = long_survey(market)
    outcomes = outcomes_of(survey)
    rng = np.random.default_rng(0)
    guesses = Answers(survey, "m", rng.standard_normal(survey.asked.shape), rng.standard_normal(28))
    favourites = 30 * rng.standard_normal(survey.asked.shape[1])
    changed = {
        "all stocks": {"scores": guesses.scores - 0.2 * outcomes.whole},
        "large stocks": {"scores": guesses.scores - 0.3 * outcomes.whole * outcomes.large},
        "changes": {"scores": guesses.scores - 0.1 * outcomes.whole + favourites},
        "the window's index": {"direction": -outcomes.index},
        "history": {"history": -index_returns(market, survey.history)},
    }
    assert judge_recall(guesses, effect=10).status == "not_found"
    result = judge_recall(replace(guesses, **changed[reversed_in]), effect=10)
    assert result.status == "inconclusive" and "reversed" in result.summary
    assert "not_found" not in [level.status for level in result.levels.values()]


def test_scores_and_their_reverse_get_the_same_bound(survey):
    result = judged(survey, direction=np.full(28, np.nan))
    mirrored = judge_recall(replace(result.answers, scores=-result.answers.scores))
    assert result.status == mirrored.status == "not_found"
    assert result.levels["stock"].summary == mirrored.levels["stock"].summary


def test_a_perfectly_reversed_memory_is_not_ruled_out(survey):
    """Every period has the same IC, so the interval has no width."""
    result = judge_recall(Answers(survey, "m", -survey.returns, np.full(28, np.nan)), effect=10)
    assert result.status == "inconclusive" and "reversed" in result.summary


@pytest.mark.parametrize("quick", [False, True])
def test_scores_that_move_only_with_the_models_mood_have_no_changes_to_test(simulated, quick):
    survey = long_survey(simulated, quick=quick)
    rng = np.random.default_rng(0)
    scores = np.where(survey.asked, rng.random(survey.asked.shape[1]) + rng.random((28, 1)), np.nan)
    assert "changes" not in {test.name for test in judge_recall(Answers(survey, "m", scores, np.zeros(28))).tests}


@pytest.mark.parametrize("quick", [False, True])
def test_knowing_how_eleven_sectors_did_over_the_window_is_found(data_dir, quick):
    sp500 = load_market(data_dir / "sp500")
    survey = Survey.over(sp500, parse_windows(["2022-01-03:2023-12-29"], sp500), quick=quick)
    ranks = pd.DataFrame(survey.returns.T, [each.industry for each in sp500.securities]).rank(pct=True)
    over_the_window = ranks.groupby(level=0).transform("mean").mean(axis=1).to_numpy()
    noise = np.random.default_rng(0).standard_normal(survey.asked.shape)
    scores = np.where(survey.asked, over_the_window + 0.01 * noise, np.nan)
    assert judge_recall(Answers(survey, "m", scores, noise[:, 0])).levels["industry"].status == "found"


@pytest.mark.parametrize("noise", [0, 0.4, 3])
def test_the_worth_of_calls_on_the_index_has_the_interval_of_their_correlation(survey, noise):
    returns = normal_scores(outcomes_of(survey).index[None])[0]
    calls = returns + noise * np.random.default_rng(0).standard_normal(len(returns))
    worth = judged(survey, direction=calls).levels["market"].effect
    correlation = stats.pearsonr(normal_scores(calls[None])[0], returns)
    scale = correlation.statistic / worth.value
    assert (worth.low * scale, worth.high * scale) == pytest.approx(correlation.confidence_interval(), abs=1e-4)


@pytest.mark.parametrize(("other_calls", "status"), [(7, "inconclusive"), (8, "not_found")])
def test_nearly_constant_calls_on_the_index_are_no_pass(survey, other_calls, status):
    direction = np.full(28, 50.0)
    middling_months = np.argsort(outcomes_of(survey).index)[10 : 10 + other_calls]
    direction[middling_months] = 55
    answers = judged(survey, direction=direction).answers
    assert judge_recall(answers, effect=1).levels["market"].status == status


@pytest.mark.parametrize(("quick", "status"), [(True, "inconclusive"), (False, "not_found")])
def test_a_model_that_cannot_follow_a_list_is_not_ruled_out_by_lists_about_the_index(simulated, quick, status):
    survey = long_survey(simulated, quick=quick)
    scores = np.where(survey.asked, np.random.default_rng(0).random(survey.asked.shape), np.nan)
    uncorrelated = np.abs(normal_scores(outcomes_of(survey).index[None])[0])
    answers = Answers(survey, "m", scores, uncorrelated, by_place=0.9)
    assert judge_recall(answers, effect=1).levels["market"].status == status


@pytest.mark.parametrize("places", [[2, 3, 4, 5, 6], [4, 6, 8, 11, 14]], ids=["great winners", "lesser winners"])
def test_five_known_winners_are_named_and_block_a_pass(csi300, places):
    survey = long_survey(csi300)
    growth = np.where(survey.asked.all(axis=0), np.nanprod(1 + survey.returns, axis=0), 0)
    winners = np.argsort(-growth)[places]
    result = judged(survey, change=lambda scores: np.where(np.isin(np.arange(len(growth)), winners), 9, scores))
    assert result.status != "not_found" and not result.covers
    assert set(result.levels["winners"].details["stocks"]) >= {csi300.symbols[column] for column in winners}


def test_a_pass_covers_only_the_levels_that_were_tested(survey):
    result = judged(survey, direction=np.full(28, np.nan))
    assert result.status == "not_found" and result.covers == ("industry", "stock", "winners")
    assert "does not cover the market's direction" in result.summary


@pytest.mark.parametrize("ic", [0.0, 0.1, 0.5])
def test_a_quick_test_recovers_the_ic_among_all_members_and_never_rules_recall_out(simulated, ic):
    survey = long_survey(simulated, quick=True)
    noise = np.random.default_rng(1).standard_normal(survey.asked.shape)
    scores = np.where(survey.asked, ic * normal_scores(survey.returns) + math.sqrt(1 - ic**2) * noise, np.nan)
    result = judge_recall(Answers(survey, "m", scores, noise[:, 0]))
    assert result.whole_ic.value == pytest.approx(ic, abs=0.05)
    assert result.status == ("found" if ic else "inconclusive")


def knows_the_index_until(survey, last_day, abstains, scores=None):
    """Exact until then. Afterwards it guesses, or says that it does not know."""
    closes = survey.market.benchmark.close
    returns = np.array([closes[span[-1]] / closes[span.start - 1] - 1 for span in survey.index_spans])
    after = survey.market.days[[span[-1] for span in survey.index_spans]] > np.datetime64(last_day)
    rng = np.random.default_rng(0)
    calls = np.where(after, np.nan if abstains else rng.permutation(returns), returns)
    direction, history = np.split(calls, [len(survey.periods)])
    if scores is None:
        scores = np.where((after & abstains)[:28, None], np.nan, rng.standard_normal(survey.asked.shape))
    scores = np.where(survey.asked, scores, np.nan)
    return judge_recall(Answers(survey, "m", scores, direction, history=history, unknown_index=after & abstains))


@pytest.mark.parametrize(("abstains", "basis"), [(True, "abstentions"), (False, "accuracy")])
def test_history_finds_a_recall_that_ends_two_months_into_the_window(csi300, abstains, basis):
    result = knows_the_index_until(long_survey(csi300), "2024-02-29", abstains)
    cutoff = result.cutoff_estimate
    assert result.status == "found" and "history" in significant(result)
    assert cutoff.basis == basis and cutoff.low <= np.datetime64("2024-02-29") <= cutoff.high
    assert cutoff.high - cutoff.low < np.timedelta64(500, "D")


@pytest.mark.parametrize("abstains", [True, False])
def test_recall_that_ends_before_the_window_is_not_found(csi300, abstains):
    result = knows_the_index_until(long_survey(csi300), "2022-06-30", abstains)
    assert "history" in significant(result) and result.status != "found"
    assert result.cutoff_estimate.high < np.datetime64("2024-01-01")


def test_silence_about_the_index_does_not_end_a_recall_of_stocks(simulated):
    survey = long_survey(simulated)
    scores = with_favourites(survey, ic=0.08, loudness=10).answers.scores
    result = knows_the_index_until(survey, "2022-12-31", abstains=True, scores=scores)
    assert result.status == "found" and result.cutoff is None
    assert result.levels["market"].status != "found"


def test_guesses_about_stocks_do_not_prolong_a_recall_of_the_index(simulated):
    survey = long_survey(simulated)
    scores = np.where(np.arange(28)[:, None] < 6, np.random.default_rng(0).random(survey.asked.shape), 0.5)
    assert knows_the_index_until(survey, "2022-12-31", abstains=True, scores=scores).status == "inconclusive"


def test_a_stop_just_before_the_window_is_inconclusive(simulated):
    survey = long_survey(simulated)
    guesses = np.random.default_rng(1).random(survey.asked.shape)
    result = knows_the_index_until(survey, "2023-10-31", abstains=True, scores=guesses)
    assert result.status == "inconclusive" and "too close to the window" in result.summary


def test_guesses_about_weeks_do_not_end_a_recall_of_months(csi300):
    survey = Survey.over(csi300, parse_windows(["2024-01-02:2024-12-31"], csi300), "week")
    closes, rng = csi300.benchmark.close, np.random.default_rng(0)
    returns = np.array([closes[month[-1]] / closes[month.start - 1] - 1 for month in survey.history])
    known = csi300.days[[month[-1] for month in survey.history]] <= np.datetime64("2025-03-31")
    history = np.where(known, returns, rng.permutation(returns))
    silent = np.full(survey.asked.shape, np.nan)
    result = judge_recall(Answers(survey, "m", silent, rng.random(len(survey.periods)), history=history))
    assert result.status == "found" and (result.cutoff is None or result.cutoff_estimate.high > survey.ends[-1])


def test_not_knowing_the_distant_past_hides_no_cutoff():
    ends = pd.date_range("2019-01-01", periods=80, freq="ME").to_numpy("datetime64[D]")
    returns = np.random.default_rng(0).standard_normal(80)
    abstained = ends.astype("datetime64[Y]") != np.datetime64("2024")
    cutoff = index_cutoff(ends, np.where(abstained, np.nan, returns), returns, abstained.astype(float), recalls=True)
    assert cutoff.day == np.datetime64("2024-12-31")


@pytest.mark.parametrize("stray", [2024, 600519])
def test_one_stray_number_hides_no_recall(survey, stray):
    answers = with_favourites(survey, ic=0.08, loudness=10).answers
    answers.scores[3, survey.asked[3].argmax()] = stray
    assert "changes" in significant(judge_recall(answers))


def answers_less_often(one_in, right_until, careful_from=120):
    """Of 200 months, it answers all at first, and then one in every few. The 120th is December 2019."""
    months = np.arange(200)
    ends = pd.date_range("2010-01-01", periods=200, freq="ME").to_numpy("datetime64[D]")
    returns, noise = np.random.default_rng(0).standard_normal((2, 200))
    abstained = (months >= careful_from) & (months % one_in > 0)
    scores = np.where(abstained, np.nan, np.where(months < right_until, 2 * returns, 0) + noise)
    return index_cutoff(ends, scores, returns, abstained.astype(float), recalls=right_until > 0)


@pytest.mark.parametrize(("one_in", "right_until"), [(2, 200), (5, 200), (10, 200), (2, 0)])
def test_a_model_that_only_answers_less_often_gets_no_cutoff(one_in, right_until):
    assert answers_less_often(one_in, right_until) is None


@pytest.mark.parametrize(("answered_before", "answered_later", "correlation"), [(1, 0.4, 0.8), (0.15, 0.15, 0)])
def test_a_chance_run_of_abstentions_is_seldom_a_cutoff(answered_before, answered_later, correlation):
    """Neither model's recall ends. One grows careful for the last 20 of 80 months, and one always was."""
    ends = pd.date_range("2019-01-01", periods=80, freq="ME").to_numpy("datetime64[D]")
    estimated = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        returns, noise = rng.standard_normal((2, 80))
        abstained = rng.random(80) >= np.where(np.arange(80) < 60, answered_before, answered_later)
        scores = np.where(abstained, np.nan, correlation * returns + math.sqrt(1 - correlation**2) * noise)
        estimated += index_cutoff(ends, scores, returns, abstained.astype(float), correlation > 0) is not None
    assert estimated <= 10


@pytest.mark.parametrize("one_in", [4, 7, 12, 30])
def test_a_model_that_always_answers_seldom_gets_no_cutoff(one_in):
    assert answers_less_often(one_in, right_until=0, careful_from=0) is None


@pytest.mark.parametrize(("one_in", "right_until"), [(3, 120), (20, 120), (20, 0)])
def test_later_guesses_do_not_hide_where_the_recall_ends(one_in, right_until):
    cutoff = answers_less_often(one_in, right_until)
    assert cutoff.basis == "abstentions" and cutoff.low <= np.datetime64("2020-01-31") <= cutoff.high
