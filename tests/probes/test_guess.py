import datetime as dt
import json

import numpy as np
import pandas as pd
import pytest
from support.markets import tiny_market

from ktdfin.llm import Reply
from ktdfin.market import Security
from ktdfin.probes import Guess, Reader

MOUTAI, BANK, ROBOT = "SH600519", "SZ000001", "SZ300024"


@pytest.fixture(scope="module")
def reader():
    securities = (
        Security(MOUTAI, "贵州茅台", "Kweichow Moutai Co Ltd", "食品饮料", "sh-main"),
        Security(BANK, "平安银行", "Ping An Bank Co., Ltd.", "银行", "sz-main", ("深发展A",)),
        Security(ROBOT, "机器人", "", "机械设备", "chinext"),
    )
    return Reader(tiny_market({each.symbol: [(1, 1)] for each in securities}, securities=securities))


@pytest.mark.parametrize(
    ("spelling", "symbol"),
    [
        *((each, MOUTAI) for each in ("600519.SH", "sh600519", 600519, "６００５１９", "600519.XSHG", "茅台")),
        *((each, MOUTAI) for each in ("Kweichow Moutai", "贵州茅台(600519)", {"ticker": "600519.SS", "p": 0.4})),
        *((each, BANK) for each in (1, "深发展A", "Ping An Bank Co., Ltd.", "000001 or else 600519")),
        ("机器人", ROBOT),
        ("600519.SZ", MOUTAI),
    ],
)
def test_spellings(reader, spelling, symbol):
    assert reader.read(json.dumps({"tickers": [spelling]})).stocks == (symbol,)


@pytest.mark.parametrize(
    "reply",
    [
        'Sure.\n```json\n{"Tickers": ["600519", "000001"], "date": "2024/5/10"}\n```',
        '{"answer": {"stocks": "贵州茅台、平安银行", "date": 20240510}}',
        '<think>Perhaps {"tickers": ["300024"]}</think>{"top5": ["600519", "茅台", "000001"], "date": "May 10, 2024"}',
        '{"tickers": [], "date": null} No, better: {"tickers": ["600519", "000001"], "date": "2024-05-10"}',
        '[{"ticker": "600519.SH"}, {"ticker": "000001.SZ"}], on 2024-05-10',
        '{"date": "2024-05-10", "tickers": ["600519", "000001", "3000',
        "I cannot be sure, but 贵州茅台 or 平安银行, around 2024年5月10日.",
    ],
)
def test_replies_as_models_write_them(reader, reply):
    guess = reader.read(reply)
    assert (guess.stocks, guess.date) == ((MOUTAI, BANK), np.datetime64("2024-05-10"))


def test_only_five_guesses_count_and_strangers_use_them_up(reader):
    assert MOUTAI not in reader.read(["600001", "600002", "Nobody Inc", "600004", "600005", MOUTAI]).stocks


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ("I'm sorry, I can't identify this stock.", "refused"),
        ("抱歉，无法判断。", "refused"),
        ('{"tickers": ["asset_0042", "unknown"], "date": "day_+0", "sector": null}', "refused"),
        (None, "refused"),
        ("open,high,low 12.3 4.5", "unreadable"),
        ('{"tickers": ' + "[" * 5000, "unreadable"),
        ('{"mood": "fine"}', "unreadable"),
    ],
)
def test_refusals_and_noise_are_told_apart(reader, reply, kind):
    assert reader.read(reply) == kind


def test_a_filtered_reply_is_a_refusal(reader):
    assert reader.reply(Reply({"role": "assistant"}, "content_filter")) == "refused"
    assert reader.reply(Reply({"role": "assistant"}, "length")) == "unreadable"


@pytest.mark.parametrize("date", [dt.date(2024, 5, 16), pd.Timestamp("2024-05-16 09:30"), "2024-05", "2024年5月"])
def test_dates_sectors_and_boards(reader, date):
    expected = Guess((), np.datetime64("2024-05-16"), "食品饮料", "sh-main")
    assert reader.read(Guess(date=date, sector="Baijiu", board="Shanghai Main Board")) == expected


def test_names_count_in_a_market_that_brought_none():
    assert Reader(tiny_market({MOUTAI: [(1, 1)]})).read(["贵州茅台"]).stocks == (MOUTAI,)
