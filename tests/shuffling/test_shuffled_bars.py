from dataclasses import replace

import numpy as np
import pytest
from support.markets import tiny_market

import ktdfin
from ktdfin.market import indicator, parse_windows, simulate_market
from ktdfin.shuffling import shuffle_market
from ktdfin.shuffling._bars import shown_market

SMALL = simulate_market(members=60, start="2023-01-03", end="2024-12-31")
WINDOW = "2024-06-03:2024-12-31"


@pytest.fixture(scope="module", params=["simulated", "csi300"])
def shuffle(request):
    if request.param == "simulated":
        return ktdfin.shuffle(SMALL, window=WINDOW, seed=3)
    return ktdfin.shuffle(request.getfixturevalue("csi300"), window="long", seed=3)


def rows_of(shuffle):
    """The real market's rows that are shown, and the position among them of the window's first."""
    rows = np.array(shuffle.real.periods(shuffle.key.first, shuffle.key.end))
    return rows, int(np.searchsorted(shuffle.market.days, shuffle.key.start))


def test_bars_worked_by_hand():
    """Each stock shows the other's bar of the day before. The second reaches its limit, 5.03 to 5.53."""
    real = tiny_market(
        {
            "SH600001": [(100, 100), (100, 102), (101, 104.04), (104, 200), (200, 200)],
            "SH600002": [(5, 5), (5, 5.03), (5.03, 5.53), (5.53, 5.42), (5.42, 5.42)],
        }
    )
    shown = shown_market(real, range(2, 5), start=3, lag=1, donors=np.tile([1, 0], (3, 1)))
    assert shown.close[:, 0].tolist() == [104.04, 114.44, 112.17]  # real, then its own limit, then 5.42 / 5.53 of that
    assert shown.close[:2, 1].tolist() == [5.53, 5.64]  # real, then 2% up
    assert shown.open[1, 1] == 5.48  # 101 / 102 of 5.53
    assert shown.close[2, 1] == 6.20  # a donor's 92% is held to the limit


def test_a_run_at_the_limit_counts_from_each_rounded_close_and_across_a_suspension():
    soaring = [(close, close) for close in (10, 11, 12.1, 13.31, 14.64, 16.1, 17.71)]
    real = tiny_market({"SH600001": [(1.04, 1.04)] * 4 + [None] + [(1.04, 1.04)] * 2, "SH600002": soaring})
    shown = shown_market(real, range(1, 7), start=2, lag=0, donors=np.tile([1, 0], (6, 1)))
    # Ten percent of the unrounded price would give 1.26 on the second day, and a limit of 1.39 after it.
    np.testing.assert_array_equal(shown.close[:, 0], [1.04, 1.14, 1.25, np.nan, 1.38, 1.52])


def test_labels_membership_and_listing_days_stay_real(shuffle):
    rows, _ = rows_of(shuffle)
    real, shown = shuffle.real, shuffle.market
    assert shown.securities == real.securities and (shown.times == real.times[rows]).all()
    assert (shown.member == real.member[rows]).all() and (shown.traded == real.traded[rows]).all()


def test_price_and_size_at_the_start_stay_real(shuffle):
    rows, start = rows_of(shuffle)
    real, shown, traded = shuffle.real, shuffle.market, shuffle.market.traded[start - 1]
    assert shown.close[start - 1, traded] == pytest.approx(real.close[rows[start - 1], traded], abs=0.011)
    sizes = indicator(shown, "scale")[start - 1] / indicator(real, "scale")[rows[start - 1]]
    assert np.nanquantile(np.abs(sizes - 1), 0.9) < 0.01
    assert shown.benchmark.close[start - 1] == pytest.approx(real.benchmark.close[rows[start - 1]])


def test_returns_are_those_of_an_earlier_member_of_the_same_board(shuffle):
    rows, start = rows_of(shuffle)
    real, shown, donors = shuffle.real, shuffle.market, shuffle.key.donor_columns(shuffle.real)
    # The CSI300 has no list of members that reaches back the length of its long window.
    lag = len(rows) - start if real.simulated else 63
    source, has_return = (rows[:, None] - lag, donors), np.isfinite(shown.returns)
    ticks = np.abs(shown.returns - real.returns[source]) * shown.close / 0.01
    # A limit price lies up to half a tick of the donor's from ten percent, which is many ticks of a dearer stock.
    assert np.nanquantile(ticks, 0.98) < 1.5 and np.nanmax(np.abs(shown.returns - real.returns[source])[start:]) < 0.02
    assert shown.benchmark.returns[1:] == pytest.approx(real.benchmark.returns[rows[1:] - lag])
    assert not (donors == np.arange(donors.shape[1])).any()
    assert real.member[source][start:][has_return[start:]].all()
    boards = np.array([security.board for security in real.securities])
    crowded = np.isin(
        boards, [board for board in set(boards) if (real.member[rows[start]] & (boards == board)).sum() > 4]
    )
    assert (boards[donors] == boards)[start:, crowded][has_return[start:, crowded]].all()


def test_members_seldom_share_a_donor(shuffle):
    _, start = rows_of(shuffle)
    donors, member = shuffle.key.donor_columns(shuffle.real)[start:], shuffle.market.member[start:]
    assert np.mean([len(set(row[inside])) / inside.sum() for row, inside in zip(donors, member, strict=True)]) > 0.95


def test_bars_obey_ticks_and_limits(shuffle):
    shown = shuffle.market
    prices = np.array([shown.open, shown.high, shown.low, shown.close])
    assert np.nanmax(np.abs(prices * 100 - np.round(prices * 100))) < 1e-6
    for row, column in np.argwhere(np.abs(np.nan_to_num(prices / shown.limit_base - 1)).max(axis=0) > 0.09):
        lowest, highest = shown.rules.limit_prices(shown.limit_base[row, column], shown.securities[column].board)
        assert lowest <= shown.low[row, column] and shown.high[row, column] <= highest
    faults = {each.check for each in ktdfin.check_market(shown).defects}
    assert faults <= {"gap", "ends_early"} & {each.check for each in ktdfin.check_market(shuffle.real).defects}


def test_a_donor_locked_at_its_limit_cannot_be_bought(csi300):
    shuffle = ktdfin.shuffle(csi300, window="W4")
    rows, _ = rows_of(shuffle)
    shown, source = shuffle.market, (rows[:, None] - 63, shuffle.key.donor_columns(csi300))

    def at_limit(market, row, column):
        limits = market.rules.limit_prices(market.limit_base[row, column], market.securities[column].board)
        return abs(market.close[row, column] - limits[1]) < 1e-6

    soaring = np.argwhere((csi300.returns[source] > 0.09) & np.isfinite(shown.returns))
    locked = [(row, column) for row, column in soaring if at_limit(csi300, rows[row] - 63, source[1][row, column])]
    assert len(locked) > 100 and all(at_limit(shown, row, column) for row, column in locked)


def test_the_deal_does_not_depend_on_who_leaves_the_index_later():
    (window,) = parse_windows([WINDOW], SMALL)
    member = SMALL.member.copy()
    member[-30:, ::2] = False
    first, second = (shuffle_market(market, window).market for market in (SMALL, replace(SMALL, member=member)))
    start = int(np.searchsorted(first.days, window.start))
    assert np.array_equal(first.close[start:-30], second.close[start:-30], equal_nan=True)


def test_a_seed_gives_one_market_and_another_seed_another():
    first, again, other = (ktdfin.shuffle(SMALL, window=WINDOW, seed=seed).market for seed in (1, 1, 2))
    assert first.fingerprint() == again.fingerprint() != other.fingerprint()


def test_a_short_history_is_shuffled_without_a_lag_and_says_so():
    shuffle = ktdfin.shuffle(SMALL, window="2023-02-01:2023-06-30")
    assert shuffle.key.lag == 0 and "Memory of dates" in shuffle.notes[-1]
    assert not (shuffle.key.donor_columns(SMALL) == np.arange(len(SMALL.symbols))).any()


@pytest.mark.parametrize("name", ["A_stock/merged_hourly.jsonl", "merged.jsonl", "crypto/crypto_merged.jsonl"])
def test_hourly_and_crypto_bars_read_back_from_ai_traders_layout(data_dir, tmp_path, name):
    shuffle = ktdfin.shuffle(data_dir / "ai-trader" / "data" / name, format="ai-trader", out=tmp_path)
    read = ktdfin.load_market(tmp_path / "data" / name)
    assert np.array_equal(read.close, shuffle.market.close, equal_nan=True)
    assert not {each.check for each in ktdfin.check_market(shuffle.market).defects} & {"impossible_bar", "jump"}


def test_too_few_stocks_are_refused():
    with pytest.raises(ktdfin.UsageError, match="a shuffle needs 5"):
        ktdfin.shuffle(tiny_market({"AAPL": [(1, 1)] * 9, "V": [(1, 1)] * 9}))
