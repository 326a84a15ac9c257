"""Rules as a user states them, and as a report states them back."""

import re
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, TypeAlias
from zoneinfo import available_timezones

import numpy as np

from ktdfin.errors import UsageError
from ktdfin.market._market import Market
from ktdfin.market._rules import A_SHARE, CRYPTO, UNKNOWN, US, Rules, for_bars_on
from ktdfin.wording import Text, percent, say, sentences

RulesSource: TypeAlias = Rules | str

_NAMED = {rules.name: rules for rules in (A_SHARE, US, CRYPTO)}
_NONE = "none"
_RATES = ("fee", "buy_fee", "sell_fee", "slippage")
_LIMITS = ("price_limit", "st_limit")
_AMOUNTS = ("min_fee", "lot")
_SWITCHES = ("t_plus_1",)
_CLOCK = ("opens", "closes", "zone")
_SETTINGS = (*_RATES, *_LIMITS, *_AMOUNTS, *_SWITCHES, *_CLOCK)
_HIGHEST_RATE = 0.02  # of a trade's value; a larger number was meant as basis points or percent
_UNITS = {"": 1, "%": 100, "bp": 10_000, "bps": 10_000}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXAMPLE = "a-share,fee=3bp,slippage=0.1%"


def with_rules(market: Market, source: RulesSource | None) -> Market:
    """The market under the stated rules. None leaves it as it is."""
    if source is None:
        return market
    rules = for_bars_on(stated_rules(source, market.rules), market.days)
    return market if rules == market.rules else replace(market, rules=rules)


def stated_rules(source: RulesSource, inferred: Rules) -> Rules:
    """Read a name, settings, or both. Settings without a name change the `inferred` rules.

    Examples
    --------
    >>> rules = stated_rules("a-share,fee=3bp,slippage=0.1%", US)
    >>> rules.t_plus_1, rules.sell_fee, rules.slippage
    (True, 0.0003, 0.001)
    """
    if isinstance(source, Rules):
        return source
    if not isinstance(source, str) or not source.strip():
        raise UsageError(f"`--rules` is {source!r}. Give a `Rules`, or text such as {_EXAMPLE}.")
    parts = [part.strip() for part in re.split("[,，]", source)]
    rules = inferred if "=" in parts[0] else _named(parts.pop(0), inferred)
    for part in parts:
        key, _, text = part.partition("=")
        rules = _changed(rules, key.strip().lower().replace("-", "_"), text.strip())
    if rules.opens >= rules.closes:
        raise UsageError(f"`--rules` opens at {rules.opens} and closes at {rules.closes}. Give both times.")
    return rules


def _named(name: str, inferred: Rules) -> Rules:
    plain = name.lower().replace("_", "-")
    if plain == _NONE:
        kept = ("currency", "cash", "days_per_year", *_CLOCK)
        return Rules(_NONE, **{each: getattr(inferred, each) for each in kept})
    if plain not in _NAMED:
        raise UsageError(
            f"`--rules` names {name[:40]!r}, and the known rules are {', '.join(_NAMED)} and {_NONE}. For "
            f"another market, add its rules to {_NONE}, as in {_NONE},lot=100,fee=10bp."
        )
    return _NAMED[plain]


def _changed(rules: Rules, key: str, text: str) -> Rules:
    if key not in _SETTINGS:
        known = get_close_matches(key, _SETTINGS) or _SETTINGS
        raise UsageError(f"`--rules` has no setting {key[:40]!r}. Use {', '.join(known)}, as in {_EXAMPLE}.")
    value = _value(key, text)
    values: dict[str, Any] = {key: value}
    if key == "fee":
        values = {"buy_fee": value, "sell_fee": value}
    elif key == "price_limit":
        # A security outside the A-share market has the empty board.
        values = {"price_limits": dict.fromkeys(["", *A_SHARE.price_limits], value) if value else {}}
    elif key == "lot":
        values["board_minimums"] = {}
    if "buy_fee" in values or "sell_fee" in values:
        values["commission"] = None  # A stated fee is the whole of it.
    amendments = tuple(each for each in rules.amendments if each.rule not in values)
    return replace(rules, amendments=amendments, **values)


def _value(key: str, text: str) -> float | bool | str:
    def wrong(advice: str) -> UsageError:
        return UsageError(f"`--rules` has {key}={text[:40]}. {advice}")

    if key in _SWITCHES:
        if text.lower() not in _TRUTHS:
            raise wrong("Give true or false.")
        return _TRUTHS[text.lower()]
    if key == "zone":
        if text not in available_timezones():
            raise wrong("Give a time zone such as Asia/Hong_Kong.")
        return text
    if key in _CLOCK:
        if not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", text):
            raise wrong("Give a time such as 09:30.")
        return text.zfill(5)
    number = re.fullmatch(r"(\d{1,9}\.?\d*|\.\d+)(e-\d)? ?(%|bps?|)", text.lower())
    if key in _AMOUNTS:
        if not number or number[3]:
            raise wrong("Give a plain number, such as 100.")
        return float(number[0])
    if not number:
        raise wrong("Give a fraction such as 0.0005, or write it as 0.05% or 5bp.")
    fraction = round(float(number[1] + (number[2] or "")) / _UNITS[number[3]], 12)
    if key in _RATES and fraction > _HIGHEST_RATE:
        raise wrong(f"That is {fraction:.0%} of each trade. Give a fraction such as 0.0005, or write 0.05% or 5bp.")
    if fraction >= 1:
        raise wrong("Give a fraction such as 0.1, or write it as 10%.")
    return fraction


def describe_rules_over(rules: Rules, days: np.ndarray) -> Text:
    """The rules by name, as they stood on the first of these days, and each change after it."""
    eras = rules.eras(days)
    first = eras[0][0]
    parts = [say("Rules: {name}.", name=rules.name), *_terms(first).values()]
    if rules.name == UNKNOWN.name:
        parts.insert(1, say("The symbols are of a market whose rules ktdfin does not know; --rules states them."))
    before = _terms(first)
    for later, rows in eras[1:]:
        terms = _terms(later)
        changed = [text for subject, text in terms.items() if text != before[subject]]
        if changed:
            parts.append(say("From {day}: {rules}", day=days[rows][0], rules=sentences(*changed)))
        before = terms
    return sentences(*parts)


def _terms(rules: Rules) -> dict[str, Text]:
    """A sentence on each subject, or an empty one where there is no such rule."""
    fees = {"buy": rules.buy_fee * 1e4, "sell": rules.sell_fee * 1e4}
    terms: dict[str, Text] = dict.fromkeys(["fees", "min_fee", "slippage", "t_plus_1", "lot", "limits"], "")
    terms["fees"] = say("Buying costs {buy:g} bp and selling {sell:g} bp.", **fees)
    if rules.min_fee:
        terms["min_fee"] = say("The least fee is {fee:g}.", fee=rules.min_fee)
    if rules.slippage:
        terms["slippage"] = say("Slippage is {slippage:g} bp.", slippage=rules.slippage * 1e4)
    if rules.t_plus_1:
        terms["t_plus_1"] = say("T+1 applies.")
    if rules.lot:
        terms["lot"] = say("A lot is {lot:g} shares.", lot=rules.lot)
    if rules.price_limits:
        limits = "/".join(percent(limit, False, 0) for limit in sorted(set(rules.price_limits.values())))
        terms["limits"] = say("Daily price limits are {limits}.", limits=limits)
        if rules.st_limit:
            narrow = percent(rules.st_limit, False, 0)
            terms["limits"] = say("Daily price limits are {limits}, and {st} for ST stocks.", limits=limits, st=narrow)
    return terms
