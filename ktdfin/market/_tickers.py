"""Companies that changed their tickers."""

from functools import cache, partial

from ktdfin.market._market import Market
from ktdfin.market._rules import A_SHARE, US

# Changes that index-constitution has no event for, each from the old ticker to the next. Model-labelled, from general
# knowledge. Tickers that another company has taken since, such as HCP, are left out.
_FURTHER_CHANGES = {
    "ABC": "COR", "BHGE": "BKR", "BLL": "BALL", "COH": "TPR", "CTL": "LUMN", "FBHS": "FBIN", "FII": "FHI",
    "GPS": "GAP", "HFC": "DINO", "MMC": "MRSH", "MYL": "VTRS", "NLOK": "GEN", "PARA": "PSKY",
    "PEAK": "DOC", "PKI": "RVTY", "SQ": "XYZ", "SYMC": "NLOK", "TMK": "GL", "UTX": "RTX", "VIAC": "PARA",
    "SH601313": "SH601360", "SZ300114": "SZ302132",
}  # fmt: skip


def latest_ticker(symbol: str) -> str:
    """The ticker that the company has today. Another company may have taken the old one since."""
    changes = _changes()
    passed = {symbol}
    while symbol in changes and changes[symbol] not in passed:
        symbol = changes[symbol]
        passed.add(symbol)
    return symbol


def other_tickers(symbol: str) -> tuple[str, ...]:
    """The company's tickers before and after this one.

    Examples
    --------
    >>> other_tickers("ANTM")
    ('ELV', 'WLP')
    """
    return tuple(other for other in _tickers_by_latest().get(latest_ticker(symbol), ()) if other != symbol)


def renamed_symbols(market: Market) -> dict[str, str]:
    """The market's symbol for each other ticker that one of its securities has had."""
    return market.cached("renamed symbols", partial(_renamed, market))


def _renamed(market: Market) -> dict[str, str]:
    renamed: dict[str, str] = {}
    if market.rules.name in (US.name, A_SHARE.name) and not market.simulated:
        renamed = {other: symbol for symbol in market.symbols for other in other_tickers(symbol)}
    renamed |= {former: security.symbol for security in market.securities for former in security.former_symbols}
    return {other: own for other, own in renamed.items() if own in market.columns and other not in market.columns}


@cache
def _changes() -> dict[str, str]:
    import index_constitution

    events = index_constitution.events()
    changed = events[events["event_type"] == "ticker_change"]
    return _FURTHER_CHANGES | dict(zip(changed["old_symbol"], changed["new_symbol"], strict=True))


@cache
def _tickers_by_latest() -> dict[str, list[str]]:
    tickers: dict[str, list[str]] = {}
    for symbol in sorted({*_changes(), *_changes().values()}):
        tickers.setdefault(latest_ticker(symbol), []).append(symbol)
    return tickers
