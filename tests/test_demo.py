from html.parser import HTMLParser

import pytest
from support.commands import audit_json, command
from support.markets import played

import ktdfin
from ktdfin import Action, Order


def tags_in(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def test_three_agents_beat_the_index_and_the_audit_tells_them_apart(tmp_path):
    assert command("demo", "--out", tmp_path) == 0
    result = audit_json(tmp_path)
    assert all(each["metrics"]["excess_return"] > 0 for each in result["backtests"] if each["mask"] == "bright")
    assert [verdict["memory"]["status"] for verdict in result["verdicts"]] == ["found", "not_found", "not_found"]
    found = {
        verdict.pop("agent"): {question for question, answer in verdict.items() if answer["status"] == "found"}
        for verdict in result["verdicts"]
    }
    assert found == {"memoriser": {"memory"}, "momentum": set(), "skilled": {"skill"}}
    memoriser = {each["mask"]: each["metrics"]["total_return"] for each in result["backtests"][:3]}
    assert memoriser["blinded"] == pytest.approx(memoriser["bright"], rel=0.05)  # it sees through the mask
    assert result["claims"][0]["left_low"] < 0 < result["claims"][2]["left_low"]
    styles = next(each for each in result["backtests"] if each["agent"] == "momentum")["attribution"]["styles"]
    assert max(styles, key=styles.get) == "MOM_12_1"

    page = (tmp_path / "report.html").read_text("utf-8")
    assert "The market is simulated" in page
    for tag, attributes in tags_in(page):
        assert tag not in ("script", "link", "img", "iframe")
        assert all(value.startswith("#") for name, value in attributes.items() if name.endswith(("href", "src")))


def test_what_an_agent_says_and_is_called_stays_text(simulated, tmp_path, capsys):
    from ktdfin.report import print_audit

    hostile = "<script>alert(1)</script> [bold]$x^$ \x1b[2J {0} 茅台"

    class Talker:
        def decide(self, view):
            return Action([Order(view.universe[0], "BUY", 0.5)], hostile)

    print_audit(ktdfin.audit(played(simulated, Talker, name=hostile), out=tmp_path))
    page, printed = (tmp_path / "report.html").read_text("utf-8"), capsys.readouterr().out
    assert "script" not in [tag for tag, _ in tags_in(page)]
    assert page.count("&lt;script&gt;") > 3
    assert "[bold]" in printed
    assert "\x1b" not in printed
