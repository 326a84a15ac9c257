"""What a report calls each factor. Results and JSON keep the codes."""

from ktdfin.wording import Text, category_phrase, say

_PLAIN = {
    "market": say("market"),
    "MOM_12_1": say("12-month momentum"),
    "RV_60": say("volatility"),
    "ILLIQ": say("illiquidity"),
    "REV_ON": say("overnight returns"),
    "MOM_ID": say("intraday momentum"),
    "SKEW": say("negative skewness"),
    "CORR_PV": say("price-volume correlation"),
    "HIGH_52W": say("nearness to the yearly high"),
    "CV_VOL": say("variability of trading"),
    "SIZE": say("size"),
    "BETA": say("beta"),
    "REV_20": say("last month's return"),
    "BOOK_YIELD": say("book yield"),
    "EARN_YIELD": say("earnings yield"),
    "DIV_YIELD": say("dividend yield"),
}


def factor_name(code: str) -> Text:
    """The factor in plain words. An industry or a user's own factor keeps its name."""
    return _PLAIN.get(code) or category_phrase(code)


def factor_name_with_code(code: str) -> Text:
    """The plain name, with the code under which the JSON has it."""
    if code == "market" or code not in _PLAIN:
        return factor_name(code)
    return say("{name} ({code})", name=_PLAIN[code], code=code)
