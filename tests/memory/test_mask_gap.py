"""What masks measure. They neither find memory nor rule it out."""

import numpy as np
import pytest
from scipy.stats import wilcoxon
from support.markets import played

from ktdfin.agents._reference import Favourites, Memoriser, Momentum
from ktdfin.auditing import Settings, audit_backtests
from ktdfin.market import simulate_market
from ktdfin.report import audit_page

MARKET = simulate_market(members=90, start="2023-01-03", end="2025-01-31")
WINDOW = "2024-09-02:2024-12-31"


def audited(agent, mask="bright,blinded", **settings):
    return audit_backtests(played(MARKET, agent, mask, window=WINDOW, **settings), Settings())


def returns(audit, mask):
    return audit.to_frame().query("mask == @mask", local_dict={"mask": mask})["total_return"].to_numpy()


def test_the_gap_is_the_plain_difference_of_returns_and_is_taken_out_as_not_settled():
    audit = audited(lambda: Memoriser(MARKET, 0.8), "all,swapped,shifted", seeds=2)
    memory = audit.verdicts[0].memory
    gap = returns(audit, "bright").mean() - returns(audit, "blinded").mean()
    assert memory.status == "inconclusive" and "--twins" in memory.next_step
    assert memory.details["mask_gap"]["estimate"] == pytest.approx(gap) and 0 < memory.details["mask_gap"]["low"] < gap
    assert f"{gap:+.1%}" in memory.summary and f"{gap:+.1%}" in audit_page(audit)

    (claim,) = audit.to_dict()["claims"]
    assert claim["deductions"][0] == {"name": "memory", "change": pytest.approx(-gap), "basis": "unsettled"}
    assert claim["claimed"] + sum(step["change"] for step in claim["deductions"]) == pytest.approx(claim["left"])
    assert claim["left_basis"] == "untested"


def test_equal_arms_do_not_rule_memory_out():
    memory = audited(Momentum).verdicts[0].memory
    assert (memory.status, memory.details["mask_gap"]["estimate"]) == ("inconclusive", pytest.approx(0, abs=1e-12))
    assert memory.details["identity"]["changed"] is False


def test_favourites_depend_on_identity():
    audit = audited(Favourites, seeds=3)
    details = audit.verdicts[0].memory.details
    holdings = details["identity"]["holdings"]
    assert details["identity"]["changed"] and "Identity dependence" in audit_page(audit)
    assert holdings["real_seeds"] > 0.95 and holdings["across"] == pytest.approx(2 / 9, abs=0.1)
    theirs = wilcoxon(returns(audit, "bright"), returns(audit, "blinded"), alternative="greater")
    assert details["wilcoxon"]["p"] == pytest.approx(theirs.pvalue)
    assert details["wilcoxon"]["median_gap"] == pytest.approx(
        np.median(returns(audit, "bright") - returns(audit, "blinded"))
    )
