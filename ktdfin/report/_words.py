"""Names for keys, as a reader sees them."""

from ktdfin.auditing import Claim, Deduction, Verdict
from ktdfin.wording import Text, say

_FAULTS = {"books": say("broken books"), "lookahead": say("look-ahead found"), "memory": say("memory found")}
_STATED = ("live_declared", "no_model_declared")

QUESTIONS = {
    "books": say("Broken books"),
    "lookahead": say("Look-ahead"),
    "memory": say("Memory"),
    "skill": say("Skill"),
}
STATUSES = {
    "found": say("found"),
    "not_found": say("not found"),
    "inconclusive": say("inconclusive"),
    "untested": say("untested"),
}
ROWS = {
    "market": say("market"),
    "style": say("style"),
    "industry": say("industry"),
    "selection": say("selection"),
    "timing": say("timing"),
    "costs": say("costs"),
    "other": say("other"),
    "total": say("total"),
}
DEDUCTIONS = {
    "own_trades": say("Not in its trades"),
    "real_rules": say("From ignoring rules and costs"),
    "other": say("From other entries"),
    "list": say("From its list of stocks"),
    "market": say("From the market"),
    "style": say("From styles"),
    "industry": say("From industries"),
    "timing": say("From intraday timing"),
    "lookahead": say("From look-ahead"),
    "memory": say("From the real labels (memory)"),
}
BASES = {
    "measured": say("measured"),
    "estimated": say("estimated"),
    "unsettled": say("not settled"),
    "untested": say("not measured"),
}
RISKS = {"market": say("market"), "style": say("style"), "industry": say("industry"), "specific": say("specific")}
DECISIONS_BEHIND = {
    "memory": say("The decisions behind the finding of memory"),
    "lookahead": say("The decisions behind the finding of look-ahead"),
    "skill": say("The decisions behind the finding of skill"),
}
# Each with its heading, and whether it is a signed percentage, a plain one, or a number.
METRICS = {
    "total_return": (say("Return"), "signed"),
    "excess_return": (say("Excess"), "signed"),
    "selection": (say("Selection in total"), "signed"),
    "sharpe": (say("Sharpe"), "number"),
    "max_drawdown": (say("Drawdown"), "signed"),
    "information_ratio": (say("IR"), "number"),
    "turnover": (say("Turnover"), "number"),
    "hhi": (say("HHI"), "number"),
    "cash_share": (say("Cash"), "plain"),
    "abstention_rate": (say("Abstained"), "plain"),
    "parse_failure_rate": (say("Unreadable"), "plain"),
    "ece": (say("ECE"), "number"),
}


def lead_of(verdict: Verdict) -> Text:
    """What a reader must know before any figure."""
    if verdict.memory.status == "inconclusive" and verdict.memory.facts["model_remembers"]:
        return say("The model remembers the days of this backtest, so memory may be the source of its return.")
    return ""


def claimed_title(claim: Claim) -> Text:
    if claim.mask in (None, "bright"):
        return say("Claimed return, in total")
    return say("Total return, {mask}", mask=claim.mask)


def step_title(step: Deduction) -> Text:
    return say("The gap to the masked arm") if step.reason == "mask_gap" else DEDUCTIONS[step.name]


def left_title(claim: Claim) -> Text:
    return say("Left, and not settled") if claim.left_basis == "untested" else say("What survives")


def faults_found(verdict: Verdict) -> list[Text]:
    """The words that stand beside the claimed return."""
    return [found for question, found in _FAULTS.items() if verdict.answers[question].status == "found"]


def left_standing(claim: Claim) -> tuple[str, Text]:
    """The tone and the words that stand beside what is left, so that a glance does not take noise for a result."""
    left = claim.left
    if left is None or claim.left_reason == "doubt":
        return "none", say("unknown")
    if not left.t:
        return "none", say("too few days to tell")
    if left.low > 0:
        return ("good", say("skill")) if claim.left_reason == "skill" else ("unsure", say("not shown to be skill"))
    if left.high >= 0:
        return "plain", say("cannot be told from zero")
    return "plain", say("no gain is left")


def tone(question: str, status: str, reason: str = "") -> str:
    """Finding skill is good news, and finding anything else is bad. What the user only states is neither."""
    if status == "found":
        return "good" if question == "skill" else "bad"
    if status == "not_found":
        return "plain" if question == "skill" or reason in _STATED else "good"
    return "unsure" if status == "inconclusive" else "none"
