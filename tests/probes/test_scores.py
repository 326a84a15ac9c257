import numpy as np
import pytest
from scipy.stats import binomtest
from statsmodels.stats.multitest import multipletests

from ktdfin.market import parse_windows
from ktdfin.probes import Case, Design, Guess, Score, Scorer, conclude, draw_pairs
from ktdfin.probes._scores import Rate

BOTH = ("identity", "date")


def cases_of(market, symbols, days=None):
    days = days or [600] * len(symbols)
    return [Case(None, symbol, market.days[day]) for symbol, day in zip(symbols, days, strict=True)]


def on_board(market, board):
    return [each.symbol for each in market.securities if each.board == board]


def test_rates_chance_and_p_worked_by_hand(simulated):
    (a, b, c), (x, y) = on_board(simulated, "sh-main")[:3], on_board(simulated, "chinext")[:2]
    cases = cases_of(simulated, [a, b, c, x, y], [600, 620, 640, 700, 800])
    day = simulated.days
    answers = [Guess((a, b), day[607]), Guess((c, b), day[628]), "refused", Guess((x,)), Guess((a,), day[771])]
    scores = Scorer(simulated, cases).score(answers)
    top5, exact = scores["top5"], binomtest(3, 5).proportion_ci(method="wilson")
    assert {name: scores[name].hits for name in ("top1", "top5", "date7", "date30", "joint")} == {
        "top1": 2, "top5": 3, "date7": 1, "date30": 3, "joint": 1,
    }  # fmt: skip
    assert (top5.low, top5.high) == pytest.approx(exact)
    # The first two answers each fit one of their two neighbours. The last names a stock of another board.
    assert (top5.chance, top5.answered.chance, top5.answered.rate) == (1 / 5, 1 / 4, 3 / 4)
    # Three hits need (a, b), (a, c) or (b, c) out of six orders, and x in its place.
    assert top5.p == pytest.approx(3 / 6 * 1 / 2, abs=0.015)


def test_dates_beyond_the_calendar_are_not_pulled_to_its_edge(simulated):
    scorer = Scorer(simulated, cases_of(simulated, simulated.symbols[:2], [-1, -1]))
    last = simulated.days[-1]
    assert scorer.dated([Guess(date=last + np.timedelta64(days, "D")) for days in (3, 400)]).tolist() == [True, False]


def test_favourites_and_noise_are_rarely_significant(simulated):
    random, alarms = np.random.default_rng(0), np.zeros(2)
    boards = {board: on_board(simulated, board) for board in {each.board for each in simulated.securities}}
    for seed in range(100):
        pairs = draw_pairs(simulated, Design(tuple(parse_windows(["W1", "W8"], simulated)), 100, seed=seed))
        pools = [boards[simulated.securities[column].board] for _, column in pairs]
        cases = [Case(None, simulated.symbols[column], simulated.days[period]) for period, column in pairs]
        favourites = [Guess(tuple(pool[:5]), simulated.days[560]) for pool in pools]
        noise = [Guess(tuple(random.choice(pool, 5)), random.choice(simulated.days[540:900])) for pool in pools]
        for at, answers in enumerate((favourites, noise)):
            found = conclude({"one": Scorer(simulated, cases, seed).score(answers, 199)}, BOTH)["one"]
            alarms[at] += any(each.status == "found" for each in found.values())
    assert alarms[0] == 0
    assert alarms[1] <= 10  # a true rate of 5% passes this 99 times in 100


def test_one_lucky_guess_repeated_under_one_alias_is_no_evidence(simulated):
    stocks = on_board(simulated, "sh-main")[:9]
    cases = cases_of(simulated, stocks[:4] * 30)
    answers = [Guess((symbol,)) for symbol in [stocks[0], *stocks[6:]] * 30]
    assert Scorer(simulated, cases).score(answers)["top1"].p < 0.001
    assert Scorer(simulated, cases, linked=True).score(answers)["top1"].p == pytest.approx(1 / 4, abs=0.02)


@pytest.mark.parametrize(
    ("right", "wrong", "status"),
    [(30, 70, "found"), (0, 100, "not_found"), (0, 6, "inconclusive"), (0, 0, "untested")],
)
def test_silence_is_never_a_pass(simulated, right, wrong, status):
    symbols = simulated.symbols[:100]
    answers = [Guess((each,)) for each in symbols[:right]] + [Guess((simulated.symbols[200],))] * wrong
    scores = Scorer(simulated, cases_of(simulated, symbols)).score(answers + ["refused"] * (100 - len(answers)), 999)
    assert conclude({"one": scores}, BOTH)["one"]["identity"].status == status


def test_conclusions_are_corrected_as_statsmodels_does():
    raw = [0.012, 0.6, 0.004, 0.011, 0.04]
    scores = {
        at: {"top5": Score(p=p, answered=Rate(1, 9, 0.1, 0, 0.4, 0.05)), "date7": Score()} for at, p in enumerate(raw)
    }
    ours = [each["identity"].p for each in conclude(scores, BOTH).values()]
    assert ours == pytest.approx(multipletests(raw, method="holm")[1])


def test_in_a_tiny_market_the_first_guess_decides(simulated):
    stocks = on_board(simulated, "sh-main")[:4]
    answers = [Guess((each, *(set(stocks) - {each}))) for each in stocks * 10]
    scores = Scorer(simulated, cases_of(simulated, stocks * 10)).score(answers, 999)
    conclusion = conclude({"one": scores}, BOTH)["one"]["identity"]
    assert (scores["top5"].chance, conclusion.score, conclusion.status) == (1, "top1", "found")
