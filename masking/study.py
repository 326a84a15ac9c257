"""What the text mask leaves, and what it takes by mistake, in real agents' prompts and prose.

    python masking/study.py DATA [--show]

--show lists the errors of the development part. Those of the held-out part are only ever counted.
"""

import json
import re
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import brute_force
import numpy as np
import pandas as pd
from corpus import Document, documents, listed_names
from statsmodels.stats.proportion import proportion_confint

from ktdfin import load_market
from ktdfin.market import market_from_bars
from ktdfin.masking import TextMask

NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
LABEL = re.compile(r"(?:asset|index)_\d+|(?:day|month|quarter|half|year)_[-+]\d+(?:\+\d+d|_closed\d+)?(?:@[\d:.]*\d)?")
HALVES = ("development", "held out")


@cache
def market_of(data: Path, symbols: tuple[str, ...]):
    """The agent's own universe and no more, as its user would give it."""
    if symbols and symbols[0][0].isdigit():
        return load_market(data / "csi300")
    days = ["2025-01-02", "2025-01-03"]
    rows = [(day, symbol, 1.0) for symbol in symbols or ("AAPL",) for day in days]
    return market_from_bars(pd.DataFrame(rows, columns=["date", "symbol", "close"]))


class Study:
    def __init__(self, data: Path, show: bool) -> None:
        self.data, self.show, self.names = data, show, listed_names(data)
        self.rows: list[dict] = []
        self.errors: Counter[tuple[str, str]] = Counter()
        self.examples: dict[tuple[str, str], str] = {}
        self.passages: dict[str, list[dict]] = {}
        for line in Path(__file__).with_name("labels.jsonl").read_text("utf-8").splitlines()[1:]:
            passage = json.loads(line)
            self.passages.setdefault(passage["text"], []).append(passage)

    def count(self, document: Document, measure: str, wrong: int, total: int, half: str = "") -> None:
        half = half or HALVES[document.held_out]
        self.rows.append({"half": half, "text": document.digest, "measure": measure, "wrong": wrong, "of": total})

    def note(self, document: Document, what: str, text: str, start: int, end: int, half: str = "") -> None:
        if self.show and (half or HALVES[document.held_out]) == "development":
            self.errors[what, text[start:end]] += 1
            self.examples[what, text[start:end]] = repr(text[max(start - 40, 0) : end + 30])

    def examine(self, document: Document) -> None:
        text, market = document.text, market_of(self.data, document.symbols)
        masked = TextMask.on(market, "blinded", document.day).mask(text)
        found = TextMask.on(market, "blinded", document.day).find(text)
        hidden = np.zeros(len(text), bool)
        for each in found:
            hidden[each.start : each.end - len(each.clock)] = True

        # The labeller reads the masked text itself, so this count trusts nothing that the masker says.
        before = Counter(kind for *_, kind in brute_force.mentions(text, document.symbols, self.names))
        left = list(brute_force.mentions(masked, document.symbols, self.names))
        for kind, total in before.items():
            self.count(document, f"patterns: {kind}s left", sum(each[2] == kind for each in left), total)
        self.count(document, "patterns: all left", len(left), before.total())
        for start, end, _ in left:
            self.note(document, "left", masked, start, end)

        edges = [0, *(at for each in found for at in (each.start, each.end - len(each.clock))), len(text)]
        kept = " ".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        same = NUMBER.findall(kept) == NUMBER.findall(LABEL.sub(" ", masked))
        self.count(document, "texts whose numbers differ outside the masked spans", not same, 1)
        figures = list(
            re.finditer(
                r"(?<![\d.:])\d+\.\d+(?!\.?\d)|(?<=[$¥])\d[\d,]*|\d[\d,]*(?=%(?![0-9A-F]{2})|股|元| shares)", text
            )
        )
        touched = [each for each in figures if hidden[each.start() : each.end()].any()]
        self.count(document, "decimals, amounts and share counts masked", len(touched), len(figures))
        for each in touched:
            self.note(document, "figure", text, *each.span())
        if _parses(text):
            self.count(document, "JSON texts that no longer parse", not _parses(masked), 1)
        for passage in self.passages.pop(document.digest, ()):
            self._against_reading(document, passage, found, hidden)

    def _against_reading(self, document: Document, passage: dict, found: list, hidden: np.ndarray) -> None:
        text, labels, half = document.text, passage["mentions"], passage["sample"]
        for start, end, kind in labels:
            if kind != "either":
                # A company's "Inc." or "Group" may stay; anything else of a mention that stays is a miss.
                rest = "".join(character for at, character in enumerate(text[start:end], start) if not hidden[at])
                missed = bool(re.sub(r"Inc|Group|Corporation|\W", "", rest))
                own = ["all but other companies"] * (kind != "other" and half == "held out")
                for measure in (kind, "all", *own):
                    self.count(document, f"reading: {measure} left", missed, 1, half)
                if missed:
                    self.note(document, "missed", text, start, end, half)
        for each in found:
            if passage["start"] <= each.start and each.end <= passage["end"]:
                false = not any(start < each.end and each.start < end for start, end, _ in labels)
                self.count(document, "reading: masks that are false", false, 1, half)
                if false:
                    self.note(document, "false", text, each.start, each.end, half)

    def table(self) -> pd.DataFrame:
        by_text = pd.DataFrame(self.rows).groupby(["measure", "half", "text"]).sum()
        return by_text.groupby(["measure", "half"]).apply(_rate).unstack()


def _rate(texts: pd.DataFrame) -> str:
    """With the wider of Wilson's interval and a bootstrap over texts, since one text's errors come together."""
    wrong, total = texts["wrong"].to_numpy(int), texts["of"].to_numpy(int)
    draws = np.random.default_rng(0).integers(len(texts), size=(2000, len(texts)))
    resampled = np.quantile(wrong[draws].sum(1) / np.maximum(total[draws].sum(1), 1), [0.025, 0.975])
    wilson = proportion_confint(wrong.sum(), total.sum(), method="wilson")
    low, high = min(resampled[0], wilson[0]), max(resampled[1], wilson[1])
    return f"{wrong.sum():,} of {total.sum():,}: {wrong.sum() / total.sum():.2%} ({low:.2%} to {high:.2%})"


def _parses(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except ValueError:
        return False


def main(data: Path, show: bool) -> None:
    study, texts = Study(data, show), documents(data)
    for document in texts:
        study.examine(document)
    if study.passages:
        sys.exit(f"{len(study.passages)} labelled texts are not in {data}.")
    print(f"{len(texts):,} distinct texts, {sum(len(each.text) for each in texts):,} characters")
    print(study.table().to_string())
    for error, count in sorted(study.errors.items()):
        print(count, *error, study.examples[error], sep="\t")


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--show" in sys.argv)
