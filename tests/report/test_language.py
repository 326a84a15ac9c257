import ast
import json
import re
from pathlib import Path
from string import Formatter

import jinja2
import pytest
from support.commands import audit_json, command

import ktdfin
from ktdfin.auditing.books._verdict import FAULTS
from ktdfin.report._language import catalogue
from ktdfin.report.answers._books import _COUNTED

PACKAGE = Path(ktdfin.__file__).parent


@pytest.fixture(scope="module")
def templates():
    found = set()
    for path in PACKAGE.rglob("*.py"):
        if "ktdfin.wording" in (source := path.read_text("utf-8")) or path.name == "wording.py":
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("say", "category"):
                    found.add(ast.literal_eval(node.args[0]))
    for path in PACKAGE.rglob("*.html"):
        for call in jinja2.Environment().parse(path.read_text("utf-8")).find_all(jinja2.nodes.Call):
            if getattr(call.node, "name", None) == "_":
                found.add(call.args[0].value)
    return {each for each in found if isinstance(each, str)}


def fields(template):
    return {(name, spec, conversion) for _, name, spec, conversion in Formatter().parse(template) if name}


def test_every_sentence_has_a_translation(templates):
    assert len(templates) > 500
    missing = [f'msgid {json.dumps(each, ensure_ascii=False)}\nmsgstr ""' for each in templates - catalogue().keys()]
    assert not missing, "Add to ktdfin/report/zh.po, and fill in:\n\n" + "\n\n".join(missing)


def test_no_translation_is_left_over(templates):
    assert sorted(catalogue().keys() - templates) == [], "Remove these from ktdfin/report/zh.po."


def test_a_translation_shows_the_same_values():
    assert [english for english, chinese in catalogue().items() if fields(english) != fields(chinese)] == []


def test_every_check_that_decides_the_books_has_its_sentence():
    assert set(FAULTS) == _COUNTED.keys(), "Keep _COUNTED in ktdfin/report/answers/_books.py in step with FAULTS."


def test_the_report_is_in_chinese_and_the_json_is_not(tmp_path, capsys):
    run = ["run", "--market", "simulated", "--agent", "memoriser:0.5", "--window", "W4", "--universe", 60]
    assert command(*run, "--out", tmp_path / "zh", "--lang", "zh") == 0
    printed = capsys.readouterr().out
    assert "已发现" in printed and "…" not in printed
    assert command("audit", tmp_path / "zh", "--out", tmp_path / "en") == 0
    chinese, english = ((tmp_path / each / "report.html").read_text("utf-8") for each in ("zh", "en"))
    assert 'lang="zh' in chinese and 'lang="en' in english
    prose = re.sub(
        r"<style.*?</style>|<code.*?</code>|<blockquote.*?</blockquote>|<[^>]*>", "|", chinese, flags=re.DOTALL
    )
    assert re.findall(r"(?:\b[a-z]+ ){3,}", prose) == []
    assert audit_json(tmp_path / "zh") == audit_json(tmp_path / "en")


def test_an_unknown_language_is_refused_before_any_work(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("KTDFIN_LANG", "fr")
    assert command("demo", "--out", tmp_path / "out") == 2
    assert "Use en for English or zh for Chinese" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
