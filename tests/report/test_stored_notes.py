"""Notes on tables and markets reach a Chinese report, also from a stored market, whose templates are only input."""

import json

import pyarrow.parquet as pq
import pytest

from ktdfin import load_market
from ktdfin.market import read_snapshot, write_snapshot
from ktdfin.report import set_language
from ktdfin.report._language import translate

BARS = "My bars\ndate,symbol,close\n13/05/2024,AAPL,10\n14/05/2024,AAPL,11\n14/05/2024,AAPL,11\n"
CHINESE = [
    "bars.csv：跳过了 1 个标题行（第 1 行：'My bars'）。",
    "bars.csv 的 'date' 列：日期按日、月、年的顺序读取。",
]


@pytest.fixture(autouse=True)
def in_chinese():
    set_language("zh")
    yield
    set_language(None)


@pytest.fixture
def market(tmp_path):
    (tmp_path / "bars.csv").write_text(BARS)
    return load_market(tmp_path / "bars.csv")


def stored(market, path, change=lambda about: None):
    write_snapshot(market, path)
    table = pq.ParquetFile(path).read()
    about = json.loads(table.schema.metadata[b"ktdfin"])
    change(about)
    pq.write_table(table.replace_schema_metadata({"ktdfin": json.dumps(about)}), path)
    return read_snapshot(path)


def test_a_market_stored_twice_translates_as_the_fresh_one_does(market, tmp_path):
    again = stored(stored(market, tmp_path / "first.parquet"), tmp_path / "second.parquet")
    translated = [translate(note) for note in again.remarks]
    assert again.notes == market.notes
    assert translated[:2] == CHINESE
    assert translated == [translate(note) for note in market.remarks]
    assert not set(translated) & set(market.notes)


CHANGES = {
    "stored without templates": lambda about: about.pop("sentences"),
    "not a list": lambda about: about.update(sentences=7),
    "an entry of another shape": lambda about: about.update(sentences=[[], {"text": 1}]),
    "an unknown template": lambda about: about["sentences"][0].update(template="{file.__class__}"),
    "a missing value": lambda about: about["sentences"][0]["values"].pop("count"),
    "a value of another type": lambda about: about["sentences"][0]["values"].update(count="one"),
    "a value that is no text or number": lambda about: about["sentences"][0]["values"].update(file=[]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_stored_note_that_cannot_be_translated_stays_in_english(market, tmp_path, change):
    note = stored(market, tmp_path / "market.parquet", CHANGES[change]).remarks[0]
    assert translate(note) == "bars.csv: skipped 1 title row (line 1: 'My bars')."
