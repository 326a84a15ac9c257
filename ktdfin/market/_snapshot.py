"""A whole market in one parquet file, so that a stored run can be scored again wherever it is moved."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ktdfin.errors import DataError
from ktdfin.market._market import DATED, Benchmark, Market
from ktdfin.market._names import has_marks
from ktdfin.market._rules import Amendment, Rules
from ktdfin.market._symbols import Security
from ktdfin.storage import check_format, jsonable, writing
from ktdfin.wording import Text, phrase_from_json, phrase_to_json, say

# Format 1 has no renamings, and none of the rules that came after release cf8b5ff.
_FORMAT = 2


def write_snapshot(market: Market, path: Path) -> None:
    about = {
        "format": _FORMAT,
        "name": market.name,
        "times": market.times.astype("int64"),
        "securities": market.securities,
        "rules": market.rules,
        "index": market.index,
        "simulated": market.simulated,
        "unadjusted": market.unadjusted,
        "notes": market.remarks,
        "sentences": [phrase_to_json(note) for note in market.remarks],
    }
    # A security's rows lie together, which compresses best.
    table = pa.table({name: array.T.ravel() for name, array in market.arrays().items()})
    for name, rows in market.dated().items():
        # A table of another length travels whole in the first cell of a column.
        cells = [
            pa.array([rows.to_parquet(index=False)], pa.large_binary()),
            pa.nulls(len(table) - 1, pa.large_binary()),
        ]
        table = table.append_column(name, pa.concat_arrays(cells))
    table = table.replace_schema_metadata({"ktdfin": json.dumps(jsonable(about))})
    with writing(path) as file:
        pq.write_table(table, file, compression="zstd", use_dictionary=False, store_schema=True)


def read_snapshot(path: Path) -> Market:
    try:
        table = pq.ParquetFile(path).read()
        about = json.loads(table.schema.metadata[b"ktdfin"])
        dated = {name: _unpacked(table[name][0].as_py()) for name in DATED if name in table.column_names}
    except (OSError, pa.ArrowException, KeyError, TypeError, ValueError) as error:
        advice = "Restore it, or pass `--market`."
        raise DataError(f"Cannot read the stored market {path} ({error}). {advice}") from error
    check_format(about, _FORMAT, path)
    about = upgrade(about)
    times = np.array(about["times"], "datetime64[s]")
    index = about["index"]
    arrays = {
        name: table[name].to_numpy().reshape(-1, len(times)).T.copy()
        for name in table.column_names
        if name not in dated
    }
    securities = tuple(map(_security, about["securities"]))
    return Market(
        about["name"],
        times,
        securities,
        rules=_rules(about["rules"]),
        index=index and Benchmark(index["name"], np.array(index["open"], float), np.array(index["close"], float)),
        simulated=about["simulated"],
        unadjusted=tuple(about["unadjusted"]),
        remarks=(*_notes(about), *(_marks_shown(securities) if about["format"] == 1 else ())),
        **arrays | dated,
    )


def _security(facts: dict[str, Any]) -> Security:
    lists: dict[str, Any] = {key: tuple(facts.get(key, ())) for key in ("former_names", "former_symbols")}
    lists["renamings"] = tuple(map(tuple, facts.get("renamings", ())))
    return Security(**facts | lists)


def as_first_stored(market: Market, path: Path) -> Market:
    """The market with the names and rules that it had in a snapshot of an earlier release, if `path` is one.

    Prompts and fills depend on those, and the same files now load with others. A run goes on with what it began with,
    so that its stored calls and orders still fit.
    """
    with suppress(OSError, pa.ArrowException, KeyError, TypeError, ValueError):  # Reading it whole reports damage.
        about = upgrade(json.loads(pq.read_schema(path).metadata[b"ktdfin"]))
        securities = tuple(map(_security, about["securities"]))
        if about["format"] == 1 and tuple(security.symbol for security in securities) == market.symbols:
            rules = _rules(about["rules"])
            remarks = (*market.remarks, *_marks_shown(securities))
            return replace(market, securities=securities, rules=rules, remarks=remarks, hindsight_until=None)
    return market


def upgrade(stored: dict[str, Any]) -> dict[str, Any]:
    """A snapshot's description from any release, with every key that today's reads.

    Release 7f71cb4 stored its notes in English alone, and had rules that never changed from one day to another.
    """
    return {"sentences": [], "unadjusted": []} | stored | {"rules": {"amendments": []} | stored["rules"]}


def _rules(stored: dict[str, Any]) -> Rules:
    amendments = tuple(Amendment(**amendment) for amendment in stored["amendments"])
    return replace(Rules(**stored), amendments=amendments)


def _notes(about: Mapping[str, Any]) -> tuple[Text, ...]:
    """Give each note its template and values again, so that a report can translate it.

    A note without a sound entry in ``sentences`` stays plain English.
    """
    sentences = {}
    with suppress(TypeError, RecursionError):
        sentences = {str(phrase): phrase for phrase in map(phrase_from_json, about["sentences"])}
    return tuple(sentences.get(note, note) for note in about["notes"])


def _marks_shown(securities: Sequence[Security]) -> list[Text]:
    marked = [security.name for security in securities if has_marks(security)]
    if not marked:
        return []
    note = say(
        "An earlier release stored this market with marks in its names, as in {name}, and showed them on every date. "
        "An agent could gain from those with no memory. A new --out has none.",
        name=marked[0],
    )
    return [note]


def _unpacked(stored: bytes) -> pd.DataFrame:
    rows = pq.read_table(pa.BufferReader(stored)).to_pandas()
    return rows.astype(dict.fromkeys(rows.select_dtypes("datetime").columns, "datetime64[s]"))
