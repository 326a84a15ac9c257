"""What an honest agent loses when the numbers are hardened."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ktdfin.agents._episode_state import EpisodeState
from ktdfin.agents._reference import Momentum
from ktdfin.agents._view import View, point_of
from ktdfin.market import Market, Window
from ktdfin.masking import Mask
from ktdfin.wording import Text, percent, say

_EVERY = 5  # steps between comparisons of ranks


@dataclass(frozen=True)
class HardeningCost:
    """Hardened against plain views of the same days. A figure that the data cannot give is None.

    Attributes
    ----------
    rank_correlations
        For each factor still shown, the mean over days of Spearman's correlation across members.
    picks_kept
        The mean share of the momentum agent's holdings that it also has under hardening.
    plain_return, hardened_return
        That agent's mean return over the windows, at true prices.
    """

    rank_correlations: dict[str, float]
    picks_kept: float | None
    plain_return: float
    hardened_return: float

    @property
    def remark(self) -> Text:
        return say(
            "Under hardening the factors' ranks keep a correlation of at least {lowest}, and a momentum agent keeps "
            "{kept} of its picks and returns {hardened} against {plain}.",
            lowest=f"{min(self.rank_correlations.values()):.3f}" if self.rank_correlations else "–",
            kept=percent(self.picks_kept, False, 0),
            hardened=percent(self.hardened_return),
            plain=percent(self.plain_return),
        )

    @property
    def summary(self) -> str:
        """The `remark` in English."""
        return str(self.remark)


def hardening_cost(market: Market, windows: Sequence[Window]) -> HardeningCost:
    correlations: dict[str, list[float]] = {}
    kept = []
    returns = []
    for window in windows:
        mask = Mask(market, "bright", market.periods(window.start, window.end))
        episodes = [EpisodeState(mask, "open-research", harden=harden) for harden in (False, True)]
        agent = Momentum()
        agent.fit_to(int(market.member[mask.periods.start].sum()))
        for period in mask.periods:
            plain, hard = views = [View(episode, period) for episode in episodes]
            for name in () if plain.step % _EVERY else episodes[1].factors:
                value = _rank_correlation(plain.metric(name), hard.metric(name))
                if value is not None:
                    correlations.setdefault(name, []).append(value)
            for view in views:
                point_of(view).submit(agent.decide(view).orders)
            held = episodes[0].exchange.shares.keys()
            if held:
                kept.append(len(held & episodes[1].exchange.shares.keys()) / len(held))
        returns.append([episode.exchange.equity / episode.capital - 1 for episode in episodes])
    means = {name: float(np.mean(values)) for name, values in correlations.items()}
    return HardeningCost(means, float(np.mean(kept)) if kept else None, *np.mean(returns, axis=0).tolist())


def _rank_correlation(plain: np.ndarray, hard: np.ndarray) -> float | None:
    known = np.isfinite(plain) & np.isfinite(hard)
    ranks = pd.DataFrame(np.c_[plain, hard][known]).rank().to_numpy()
    if len(ranks) < 3 or not np.ptp(ranks[:, 0]):
        return None
    return float(np.corrcoef(ranks.T)[0, 1]) if np.ptp(ranks[:, 1]) else 0.0
