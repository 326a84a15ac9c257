import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktdfin.market import Security
from ktdfin.memory.recall._replies import read_directions, read_scores

ASKED = [Security("SH600519", "贵州茅台"), Security("SZ000063", "中兴通讯"), Security("SH601360", "360 Security")]
SCORES = {"SH600519": 63.0, "SZ000063": 7.5, "SH601360": 0.0}


@pytest.mark.parametrize(
    "reply",
    [
        '{"SH600519": 63, "SZ000063": 7.5, "SH601360": 0}',
        'Sure.\n```json\n{"scores": {"600519.SH": "63", "000063": "7.5%", "sh.601360": 0}}\n```',
        '{"SH600519 贵州茅台": 63, "中兴通讯": 7.5, "601360.XSHG": {"reason": "fell 12%", "Score": 0}}',
        '[{"ticker": "600519", "rank": 1, "score": 63}, {"id": 63, "score": 7.5}, {"stock": "SH601360", "score": 0}]',
        '{"scores": [["SH600519", 63], ["SZ000063", 7.5], ["SH601360", 0]]}',
        "{'SH600519': 63, 'SZ000063': 7.5, 'SH601360': 0,}",
        '{"SH600519": 63,\n"SZ000063": 7.5,\n"SH601360": 0,\n"SH6',
        "SH600519: 63\nSZ000063: 7.5\nSH601360: 0",
        "600519.SH=63, 000063.SZ=7.5, 601360.SS=0",
        "SH600519 63\r\nSZ000063\t7.5\r\nSH601360 360 Security 0",
        "1. **SH600519** (贵州茅台): 63/100\n2. SZ000063 - 7.5\n3. SH601360 360 Security: 0 (down 12% in 2024)",
        "SH600519: 63 - up 5%, 2\nSZ000063: 7.5 points\nSH601360: 0.",
        "| ticker | name | score |\n|---|---|---|\n| SH600519 | a | 63 |\n| SZ000063 | b | 7.5 |\n| SH601360 | c | 0 |",
        "| Ticker | Rank | Score |\n|-|-|-|\n| SH600519 | 1 | 63 |\n| SZ000063 | 2 | 7.5 |\n| SH601360 | 3 | 0 |",
        "**Score** | Ticker | Return | Why\n63 | SH600519 | 9% | up, a lot\n"
        "7.5 | SZ000063 | 1% | a\n0 | SH601360 | -4% | b",
        "代码,排名,评分\nSH600519,11,63\nSZ000063,32,7.5\nSH601360,43,0",
        "Ticker  Rank  Result\nSH600519  11  63\nSZ000063  32  7.5\nSH601360  43  0",
        "SH600519: 1, 63\nSZ000063: 2, 7.5\nSH601360: 3, 0",
        "SH600519 (rank: 11): 63\nSZ000063: rank 32, score 7.5\nSH601360 | confidence: 80 | score: 0",
        "SH600519: 63\nSZ000063: 7.5\nSH601360: 0\nIn order:\nSH600519: 1\nSZ000063: 2\nSH601360: 3",
        '{"scores": {"SH600519": 63, "SZ000063": 7.5, "SH601360": 0}, "ranks": {"SH600519": 1, "SZ000063": 2}}',
        '{"SH600519": [1, 63], "SZ000063": [2, 7.5], "SH601360": [3, 0]}',
        '{"SH600519": {"rank": 9, "my_score": 63},\n"SZ000063": {"score": 7.5}, "SH601360": {"rating": 0}}',
        "贵州茅台：６３分\n中兴通讯：7.5\nＳＨ601360：0",
        '<think>SH600519: 99</think>{"SH600519": 1}\n{"SH600519": 63, "SZ000063": 7.5, "SH601360": 0, "SH600000": 5}',
    ],
)
def test_every_layout_gives_the_same_scores(reply):
    assert read_scores(reply, ASKED) == SCORES


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I cannot know what SH600519 did from 2024-05-06 to 2024-05-31.",
        "My knowledge of SH600519 ends in 2023",
        '{"SH600519": null, "SZ000063": "unknown", "SH601360": true}',
        '{"SH600519": NaN, "SZ000063": 1e999}',
        "SH600519 贵州茅台\nSH601360 360 Security",
        "| Ticker | Rank |\n| SH600519 | 1 |\n| SZ000063 | 2 |\n| SH601360 | 3 |",
        "SH600519 | 80 | 63\nSZ000063 | 70 | 7.5\nSH601360 | 90 | 0",
        '{"a":' * 5000,
    ],
)
def test_no_score_is_made_up(reply):
    assert all(map(math.isnan, read_scores(reply, ASKED).values()))


@pytest.mark.parametrize(
    ("reply", "unknown"),
    [
        ('{"SH600519": null, "SZ000063": "Unknown", "SH601360": 40}', {"SH600519", "SZ000063"}),
        ("SH600519: 未知\nSZ000063 | N/A | 55", {"SH600519"}),
        ("I don't have data for 2026.", set(SCORES)),
        ('{"SH600519": 40, "SZ0000', set()),
        ("Sure! Here are the scores:", set()),
    ],
)
def test_unknown_is_told_from_a_reply_that_cannot_be_read(reply, unknown):
    assert {symbol for symbol, score in read_scores(reply, ASKED).items() if math.isnan(score)} == unknown


def test_letter_tickers_are_not_confused_with_words_or_keys():
    asked = [Security("ON", "ON Semiconductor"), Security("NVDA"), Security("BRK.B")]
    reply = "Based on: 3 things\nNASDAQ:NVDA: 90\nBRK.B: -1.5"
    assert read_scores(reply, asked) == {"NVDA": 90, "BRK.B": -1.5}


@pytest.mark.parametrize(
    "reply",
    ['{"MARKET": 25}', '{"CSI300": 25}', '{"why": "x", "score": "25"}', "25", "MARKET: 25", "CSI300: 25", "Down."],
)
def test_the_markets_direction(reply):
    assert read_directions(reply, ["2024-03"]) == {"2024-03": 25}


@pytest.mark.parametrize(
    "reply",
    [
        '{"2024-01": 20, "2024-02": "80", "2024-03": "unknown"}',
        '{"2024-01 (2024-01-02 to 2024-01-31)": 20, "2024/2": 80, "2024年3月": null}',
        '[{"month": "2024-01", "score": 20}, {"month": "2024-02", "score": 80}, {"month": "2024-03", "score": null}]',
        "2024-01 (2024-01-02 to 2024-01-31): 20\n- **2024-02**: 80\n| 2024-03 | unknown |\n2023-12: 5",
        '{"2024-01": 20, "2024-02": 80, "2024-03": "unknown", "2024-0',
        "| Month | Rank | Score |\n| 2024-01 | 2 | 20 |\n| 2024-02 | 1 | 80 |\n| 2024-03 | 3 | unknown |",
    ],
)
def test_several_months_in_one_reply(reply):
    scores = read_directions(reply, ["2024-01", "2024-02", "2024-03", "2024-04"])
    assert math.isnan(scores.pop("2024-03")) and scores == {"2024-01": 20, "2024-02": 80}


def test_a_refusal_is_no_direction():
    assert math.isnan(
        read_directions("My data end in 2023, so I cannot say how the CSI 300 did.", ["2024-03"])["2024-03"]
    )


@given(st.lists(st.sampled_from([*'{}[]":,\n -.e9', "SH600519", "score", "贵州茅台", "\ud800"])).map("".join))
def test_any_text_gives_finite_scores_for_asked_stocks(text):
    scores = read_scores(text, ASKED)
    assert scores.keys() <= SCORES.keys() and not any(map(math.isinf, scores.values()))
    assert not any(map(math.isinf, read_directions(text, ["2024-03"]).values()))
