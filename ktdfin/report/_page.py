"""What every report shares: one self-contained page with no scripts, beside one JSON file."""

import functools
import html
import math
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from ktdfin.attribution import factor_name, factor_name_with_code
from ktdfin.display import current_provenance
from ktdfin.report._language import translate
from ktdfin.storage import write_json, write_text
from ktdfin.wording import category_phrase, p_value, percent, say

VERSION = version("ktdfin")
RESULT_JSON = ("audit.json", "leaderboard.json", "probe.json", "recall.json", "replay.json", "strategy.json")
# What is written beside a command's records, and made again from them.
RESULT_FILES = (
    *RESULT_JSON,
    "report.html",
    "leaderboard.csv",
    "leaderboard.tex",
    "figures",
    "calls.html",
    "calls-viewer",
)


def page(template: str, **context: Any) -> str:
    """Render a template that extends ``base.html``. Every value is escaped."""
    return _environment().get_template(template).render(**context, provenance=_provenance())


def save_report(folder: Path, text: str, json_name: str, results: dict[str, Any]) -> None:
    write_json(folder / json_name, {"format": results["format"], "provenance": _provenance()} | results)
    write_text(folder / "report.html", text)


def embedded(text: str) -> str:
    """A page for a notebook, in a frame that keeps its styles apart."""
    return f'<iframe sandbox srcdoc="{html.escape(text)}" style="width:100%;height:44rem;border:0"></iframe>'


def _provenance() -> dict[str, Any]:
    described = current_provenance.get()
    return described() if described else {"version": VERSION, "command": None, "inputs": [], "market": None}


def _number(value: float | None, digits: int = 2) -> str:
    return "–" if value is None or not math.isfinite(value) else f"{round(value, digits) + 0.0:,.{digits}f}"


def _day(moment: pd.Timestamp) -> str:
    return "–" if pd.isna(moment) else f"{moment:%Y-%m-%d}"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ktdfin.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=translate,
        optimized=False,  # A template is rendered once, so folding its constants costs more than it saves.
    )
    environment.filters |= {
        "percent": percent,
        "number": _number,
        "p": p_value,
        "day": _day,
        "category": category_phrase,
        "factor": factor_name,
        "factor_with_code": factor_name_with_code,
    }
    environment.globals |= {"_": say, "version": VERSION}
    return environment
