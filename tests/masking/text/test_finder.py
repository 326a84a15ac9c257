import csv
import json
import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktdfin.market import Security
from ktdfin.masking.text import SECTORS, Finder, known_securities

US = "NVDA AAPL BRK.B ON COST APP ARM FAST TEAM V LINK BTC GOOG GOOGL META DOW MSTR KO JNJ LOW T A PEG IT".split()  # noqa: SIM905
SECURITIES = [
    Security("SH600519", "贵州茅台", "Kweichow Moutai Co., Ltd.", "食品饮料"),
    Security("SH600036", "招商银行", industry="银行"),
    Security("SH601398", "工商银行"),
    Security("SH601988", "中国银行"),
    Security("SH600900", "长江电力"),
    Security("SH600000", "浦发银行"),
    Security("SZ000001", "平安银行"),
    Security("SH601318", "中国平安"),
    Security("SZ000002", "万科Ａ"),
    Security("SZ000333", "美的集团"),
    Security("SZ300750", "宁德时代"),
    Security("SZ300024", "机器人"),
    Security("SH688256", "寒武纪-U"),
    Security("SZ002999", "*ST青岚", "Hunan Qinglan Paper Group Co.,Ltd.", former_names=("青岚纸业",)),
    Security("TGT", "Target Corporation"),
    *map(Security, US),
]
FINDER = Finder(SECURITIES)


def found(text, finder=FINDER):
    return [(mention.text, mention.symbol) for mention in finder.identities(text)]


@pytest.mark.parametrize(
    ("symbol", "spellings"),
    [
        (
            "SH600519",
            "SH600519|600519.SH|sh.600519|600519.SHH|600519.XSHG|SHSE.600519|600519.ss|６００５１９．ＳＨ|600519",
        ),
        (
            "SH600519",
            "贵州茅台|茅台|XD贵州茅台|貴州茅台|贵州茅台酒股份有限公司|Moutai|MOUTAI|Kweichow Moutai Co., Ltd.",
        ),
        ("SH600036", "招行|China Merchants Bank|china-merchants-bank"),
        ("SZ300750", "宁王|CATL"),
        ("SZ000001", "000001|000001.SZ|平安银行|Ping An Bank"),
        ("SZ000002", "万科Ａ|万科A|万科"),
        ("SH688256", "寒武纪-U|寒武纪|寒武纪－Ｕ"),
        ("SZ002999", "*ST青岚|ST青岚|青岚纸业|Hunan Qinglan Paper|Qinglan Paper"),
        ("NVDA", "NVDA|nvda|NASDAQ:NVDA|NVDA.O|Nvidia|NVIDIA Corp.|英伟达"),
        ("BRK.B", "BRK.B|BRK-B|Berkshire Hathaway"),
        ("BTC", "BTC|BTC-USDT|BTCUSDT|BTC/USD|CRYPTO:BTC|bitcoin|比特币"),
        ("KO", "Coca‑Cola|Coca Cola"),
        ("JNJ", "Johnson &amp; Johnson|Johnson and Johnson|J&J"),
        ("CSI 300", "沪深300|沪深 300 指数|CSI 300|CSI300|csi-300|000300.SH|399300.SZ"),
        ("SSE Composite", "上证指数|000001.SH|sh000001"),
        ("SSE 50", "上证50|SSE 50"),
        ("S&P 500", "S&P 500|S&P500|标普500"),
        ("Nasdaq-100", "Nasdaq-100|NASDAQ 100|QQQ"),
        ("Dow Jones Industrial Average", "Dow|Dow Jones|道指"),
        ("食品饮料", "食品饮料|白酒|liquor|Food & Beverage"),
    ],
)
def test_each_spelling_is_found_whole(symbol, spellings):
    for written in spellings.split("|"):
        assert found(f"We looked into {written} again") == [(written, symbol)]
        assert found(f"我们研究{written}很久") == [(written, symbol)]
        escaped = json.dumps(written)[1:-1]
        assert found(json.dumps({"note": f"First line\n{written} again"})) == [(escaped, symbol)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("长江电力(600900)", "长江电力|600900"),
        ('{"600900": 600519}', "600900"),
        ('{"symbol": "600000", "volume": "600519"}', "600000"),
        ("代码：600000，成交量：600519", "600000"),
        ("volume,code\n600519,600036\n600036,600900", "600036|600900"),
        ("600519,600036,600900", "600519|600036|600900"),
        ("600519.SH,600519,12.5", "600519.SH|600519"),
        ("Sell 600900 and keep 600000 in cash", "600900"),
        ("加仓中行100股", "中行"),
        ("sh600519 SZ000333", "sh600519|SZ000333"),
        ("I prefer 600900, and asset_0042 is probably 600519", "600900|600519"),
        ("NVDA: PEG near 1 as IT budgets grow, says John T. Smith", "NVDA"),
        ("查看收盘价（600519、600036）", "600519|600036"),
        ("贵州茅台2024年报", "贵州茅台"),
        ("100股茅台600519", "茅台|600519"),
        ("招行业绩好于化工行业", "招行"),
        ("中国银行业绩稳定", "中国银行"),
        ("中国银行业稳定", "银行"),
        ("机器人(300024)领涨机器人板块", "机器人|300024"),
        ('{"name": "机器人"}', "机器人"),
        ("买入平安，卖出美的", "平安|美的"),
        ("$NVDA, $ON and NVDA_price, COST_price", "NVDA|ON|NVDA|COST"),
        ("tickers=APP,ARM,FAST,V", "APP|ARM|FAST|V"),
        ("AAPL, ON, V and TEAM", "AAPL|ON|V|TEAM"),
        ('{"COST": 3, "V": 1, "mode": "ON"}', "COST|V"),
        ("Bought ARM; LINK fell; TEAM (4 shares)", "ARM|LINK|TEAM"),
        ("Visa (V) and Costco (NASDAQ: COST)", "Visa|V|Costco|COST"),
        ("NVDA led while COST lagged, but the COST of trading is high", "NVDA|COST"),
        ("Apple's margin, one apple a day", "Apple"),
        ("https://example.com/apple-beats?next=%2FAAPL&q=%E8%8C%85%E5%8F%B0", "apple|AAPL|%E8%8C%85%E5%8F%B0"),
        ("Target Corp cut its Target price", "Target Corp"),
        ("Dow Inc. dragged the Dow", "Dow Inc.|Dow"),
    ],
)
def test_context_tells_an_identifier_from_its_double(text, expected):
    assert "|".join(written for written, _ in found(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "volume 600519",
        "volume on day_+3: 600519; an order of 600036 was refused",
        "a volume of 600519 and a turnover of about 600036",
        "成交量为600519，买入600036股",
        "600519 shares, ¥600036, 600519.25, 0.600519, 1600519, -600519",
        '{"volume":[1200,600519,600036],"adv":600519,"x":601398}',
        "asset,volume\nasset_0001,600519\nasset_0002,600036",
        "volume,close\n600519,12.05\n600036,2024.5",
        "asset_0001  12.05  600519\nasset_0002  13.10  600036",
        "BUY asset_0042 600900; clipped to 600000",
        "Turn ON the alert, act FAST and tell the TEAM.",
        "TOTAL COST IS ON THE APP",
        "DATE,COST,LOW\n1,2,3",
        "A V-shaped day under T+1 for A-shares; LOW_52W and COST_BASIS. Click the LINK.",
        "An apple may cost an arm. Strategy: hold. Target weight is low.",
        '{"meta": {"id": "call_9xNVDA7hB"}}',
        "机器人产业是完美的主题，祝大家平安",
        "其中行情最好的是化工行业",
        "The central bank met.",
        "组合中行业分散，其中芯片最多",
        "Focus on semiconductor makers",
    ],
)
def test_words_and_quantities_are_left(text):
    assert found(text) == []


def test_masked_tables_hold_nothing():
    rng = random.Random(0)
    traps = ["600519", "600900", "300750", "20240510", "2024", "1999", "2024.5", "12.05", "-0.0510", "2024.05", ""]
    columns = ["volume", "close", "MOM_12_1", "HIGH_52W", "RV_60", "ret_20d", "held"]
    rows = [
        [
            f"asset_{number:04d}",
            f"day_{rng.randint(-30, 30):+d}",
            rng.choice(["sh-main", "sz-main", "chinext", "star", "beijing"]),
            *rng.choices(traps, k=len(columns)),
        ]
        for number in range(1900, 2100)
    ]
    header = ["asset", "day", "board", *columns]
    table = "\n".join(map(",".join, [header, *rows]))
    numbers = [[*row[:3], *(json.loads(cell or "null") for cell in row[3:])] for row in rows]
    for data in ({"n": 1, "table": table, "m": 2}, numbers, [dict(zip(header, row, strict=True)) for row in numbers]):
        for layout in ({}, {"separators": (",", ":")}, {"indent": 2}):
            assert FINDER.find(json.dumps(data, **layout)) == []
    for separator in (",", "\t", " | ", " "):
        assert FINDER.find(table.replace(",", separator)) == []


def test_a_shared_name_goes_to_the_ticker_in_the_text():
    assert found("Alphabet (GOOGL)") == [("Alphabet", "GOOGL"), ("GOOGL", "GOOGL")]


def test_own_names_and_indices():
    finder = Finder([Security("SH600519")], ["沪深300", "Harbour 40"], {"600519.SH": ["飞天", "Big M"]})
    assert found("飞天, big m, CSI 300, harbour-40", finder) == [
        ("飞天", "SH600519"),
        ("big m", "SH600519"),
        ("CSI 300", "沪深300"),
        ("harbour-40", "Harbour 40"),
    ]


def test_every_sector_word_is_found():
    finder = Finder([Security(f"X{number}X", industry=name) for number, name in enumerate(SECTORS)])
    for name, words in SECTORS.items():
        for word in words:
            assert found(f"({word})", finder) == [(word, name)]


def test_a_finder_of_nothing_still_finds_dates():
    assert [mention.kind for mention in Finder([]).find("NVDA on 2024-05-10")] == ["date"]


def test_known_securities_name_what_they_can():
    securities = known_securities(["600519.SH", "sh600519", "BTC-USDT", "ZTS", "NOSUCH"])
    assert [(security.symbol, security.name) for security in securities] == [
        ("SH600519", "贵州茅台"),
        ("BTC", "Bitcoin"),
        ("ZTS", "Zoetis"),
        ("NOSUCH", ""),
    ]


def test_a_finder_does_not_load_the_index_histories():
    code = "import sys, ktdfin.masking.text as t; t.Finder([]); sys.exit('index_constitution' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_every_listed_name_leads_to_its_own_security(data_dir):
    with (data_dir / "csi300" / "securities.csv").open(encoding="utf-8") as file:
        securities = [Security(row["symbol"], row["name"], row["name_en"]) for row in csv.DictReader(file)]
    finder = Finder(securities)
    for security in securities:
        for name in filter(None, (security.name, security.name_en)):
            assert found(f'{{"name": "{name}"}}', finder) == [(name, security.symbol)]


PIECES = [
    "\\", "\\n", "\\u8305", "\\ud83d", "\ud800", "\u200b", "İ", "ß", "😀", "&amp;", "&#0;", "%20", "%E8%8C",
    *'",|-/.:()$_ \n05年月日十至２', "12", "31", "2024", "600519", ".SH", "茅台", "机器人", "季度", "半年", "May", "Q3",
    "FY", "of", "T09:30", "NVDA", "ON", "V", "Apple", "Inc.", "沪深300", "date",
]  # fmt: skip


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=40).map("".join))
def test_spans_are_exact_ordered_and_apart(text):
    reached = 0
    for mention in FINDER.find(text):
        assert reached <= mention.start < mention.end
        assert text[mention.start : mention.end] == mention.text
        reached = mention.end


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.booleans())
def test_json_still_parses_with_every_mention_replaced(text, ascii_only):
    document = json.dumps({"note": text}, ensure_ascii=ascii_only)
    for mention in reversed(FINDER.find(document)):
        document = document[: mention.start] + "X" + document[mention.end :]
    assert list(json.loads(document)) == ["note"]


def test_a_companys_own_name_wins_over_anothers_former_name():
    buyer = Security("SH600150", "中国船舶", former_names=("中国重工",))
    finder = Finder([buyer, Security("SH601989", "中国重工")])
    assert [mention.symbol for mention in finder.find("看好中国重工")] == ["SH601989"]


def test_a_former_ticker_gives_way_to_another_companys_name():
    finder = Finder([Security("SH601288"), Security("SH601398"), Security("COR", former_symbols=("ABC",))])
    assert [mention.symbol for mention in finder.find("Banks (ICBC, ABC)")] == ["SH601398", "SH601288"]
