"""Every command that pays, against providers that misbehave in the ways that real ones are known to.

What was bought is counted by the provider, and never taken from ktdfin's own record.
"""

import errno
import itertools
import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from releases.jobs import script as answer_anything
from support.commands import command
from support.server import Broken, Completion, Raw, ScriptedModel, error
from support.strategies import HONEST

import ktdfin
from ktdfin.storage import Journal, cannot_write

BARS = Path(__file__).parents[1] / "releases" / "7f71cb4" / "bars.csv"
PRICE = (1, 6000)  # US dollars per million tokens
MAX_TOKENS = 1000
LONGEST_REPLY = 6  # US dollars
PROMPTS = 20  # for the commands whose prompts the test decides

FILTERS = [
    error(400, "Content Exists Risk"),
    error(403, 'This model requires moderation. Your input was flagged for "violence".'),
    Completion({"role": "assistant", "content": None, "refusal": "I cannot help with that."}),
]
SPENT_QUOTA = Raw(429, {"error": {"message": "Check your plan and billing details.", "code": "insufficient_quota"}})


def answer(body):
    system = body["messages"][0]["content"]
    if system.startswith("You review"):
        return '{"reason": "Scripted.", "implements": true}'
    if system.startswith("Write the trading strategy"):
        return "```python\nclass Unfinished(\n```"
    return answer_anything(body)


def prompt_of(body):
    return json.dumps(body["messages"])


class Job:
    """One paying command with its folder, and the provider that it calls."""

    def __init__(self, name, arguments, server, folder):
        self.name = name
        self.server = server
        self.folder = folder
        self._arguments = [*arguments, "--price", "{},{}".format(*PRICE), "--max-tokens", MAX_TOKENS, "--out", folder]

    def run(self, script, *options):
        """The exit code, and the requests that this attempt sent."""
        self.server.script = script
        before = len(self.server.requests)
        return command(*self._arguments, *options), self.server.requests[before:]

    @property
    def bill(self):
        return sum(PRICE[0] * tokens_in + PRICE[1] * tokens_out for tokens_in, tokens_out in self.server.billed) / 1e6

    def times_answered(self):
        return Counter(map(prompt_of, self.server.answered))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Tasks to write code for, strategies to judge, and a recording to replay."""
    folder = tmp_path_factory.mktemp("inputs")
    task = {"difficulty": "easy", "ticker": "generic", "timeframe": "1d"}
    tasks = [task | {"id": n, "reformulated_task": f"Buy after {n} falls."} for n in range(PROMPTS)]
    (folder / "tasks.json").write_text(json.dumps(tasks), "utf-8")
    (folder / "code").mkdir()
    for n in range(PROMPTS):
        (folder / "code" / f"s{n}.py").write_text(HONEST["mondays"], "utf-8")
        (folder / "code" / f"s{n}.txt").write_text(f"Description {n}.", "utf-8")
    market = ktdfin.load_market(BARS)
    with ScriptedModel(lambda _: json.dumps({"orders": [{"symbol": market.symbols[0], "side": "buy"}]})) as server:
        settings = {"mask": "bright", "out": folder / "recording", "date_pattern": r"Today is (\S+)"}
        with ktdfin.proxy(market, server.url, **settings) as proxy, httpx.Client(trust_env=False) as client:
            for day in market.days[-PROMPTS - 3 : -3]:
                text = f"Today is {day} and you may buy {', '.join(market.symbols[:4])}."
                request = {"model": "scripted", "messages": [{"role": "user", "content": text}]}
                client.post(f"{proxy.url}/chat/completions", json=request)
    return folder


@pytest.fixture(params=["run", "recall", "probe", "replay", "strategy", "judge"])
def job(request, inputs, tmp_path, monkeypatch):
    monkeypatch.setattr("ktdfin.report.strategy._page._MOST_DRAWN", 0)
    # The strategies' trades are not at issue here, and auditing them takes long.
    monkeypatch.setattr("ktdfin.strategies.audited", lambda trial, settings: trial.checked)
    with ScriptedModel() as server:
        model = ["openai/scripted", "--api-base", server.url]
        strategy = ["strategy", "--symbol", "SH609000", "--trust", "--cuts", 3, "--start", "2024-05-27"]
        arguments = {
            "run": ["run", "--model", *model, "--window", "2024-05-24:2024-06-07"],
            "recall": ["recall", "--model", *model, "--window", "2024-04-15:2024-06-07", "--batch", 6],
            "probe": ["probe", "--attacker", *model, "--window", "2024-05-24:2024-06-07", "--items", PROMPTS],
            "replay": ["replay", inputs / "recording", "--upstream", server.url, "--calls", PROMPTS],
            "strategy": [*strategy, "--tasks", inputs / "tasks.json", "--any-data", "--model", *model],
            "judge": [*strategy, inputs / "code", "--judge", *model],
        }[request.param]
        yield Job(request.param, [*arguments, "--market", BARS], server, tmp_path / "out")


def growing():
    """Replies are short at first, and then as long as they may be. The third breaks off, and is billed in full."""
    count = itertools.count()

    def script(body):
        number = next(count)
        if number == 2:
            return Broken("half", body["max_tokens"])
        return Completion(answer(body), tokens=10 if number < 2 else body["max_tokens"])

    return script


def erratic():
    """The first prompts each fail once in another way, and the next three are filtered every time."""
    passing = [Broken("dropped"), Broken("half"), error(503), Raw(200, b"\n\n")]
    numbers = {}
    lock = threading.Lock()

    def script(body):
        with lock:
            is_new = prompt_of(body) not in numbers
            number = numbers.setdefault(prompt_of(body), len(numbers))
        if number < len(FILTERS):
            return FILTERS[number]
        if is_new and number - len(FILTERS) < len(passing):
            return passing[number - len(FILTERS)]
        return answer(body)

    return script


def fill_the_disk(patch):
    """From now on no call can be recorded, although smaller files can still be written."""
    append = Journal.append

    def failing(journal, record):
        if "sent" in record or "request" in record:
            raise cannot_write(journal.path, OSError(errno.ENOSPC, "No space left on device"))
        append(journal, record)

    patch.setattr(Journal, "append", failing)


def test_a_job_gets_through_one_mishap_after_another(job, capsys):
    code, _ = job.run(growing(), "--concurrency", 16)
    told = capsys.readouterr().err
    assert code == 3 and told.index("Estimate: about") < told.index("of the default $20 budget, since")
    assert 20 - LONGEST_REPLY < job.bill <= 20

    code, requests = job.run(lambda _: SPENT_QUOTA, "--budget", 1000, "--concurrency", 2)
    assert code == 3 and "quota is used up" in capsys.readouterr().err
    assert len(requests) <= 2

    with pytest.MonkeyPatch.context() as patch:
        fill_the_disk(patch)
        code, unstored = job.run(answer, "--budget", "none", "--concurrency", 2)
    assert code == 3 and "Free some space" in capsys.readouterr().err
    assert len(unstored) <= 2  # those that were in flight

    code, requests = job.run(erratic(), "--budget", "none")
    assert code == 0
    assert "Filtered or refused, and so unanswered: 3 of" in capsys.readouterr().err
    bought_twice = {prompt for prompt, times in job.times_answered().items() if times > 1}
    assert bought_twice <= set(map(prompt_of, unstored))
    assert len({body.get("temperature") for body in requests}) == 1  # A filter's 400 is not blamed on a setting.

    # The filtered prompts are not asked again either, so an empty account stops nothing now.
    assert job.run(lambda _: SPENT_QUOTA, "--budget", 0) == (0, [])
    assert unanswered_in(job) >= 3


def unanswered_in(job):
    name = {"run": "audit", "judge": "strategy"}.get(job.name, job.name)
    result = json.loads((job.folder / f"{name}.json").read_bytes())
    if job.name == "run":
        return round(sum(each["metrics"]["parse_failure_rate"] * 11 for each in result["backtests"]))
    if job.name == "probe":
        return result["attackers"][0]["refused"]
    if job.name == "strategy":
        assert result["generation"]["tasks"] == PROMPTS - 3
        return len(result["generation"]["unanswered"])
    if job.name == "judge":
        return [each["gates"]["judge"] for each in result["strategies"]].count(None)
    return result["unanswered"] + result.get("unanswered_market", 0)


def test_replies_that_are_all_cut_off_stop_a_job_early_and_for_good(job, capsys):
    thinking = {"role": "assistant", "content": "", "reasoning_content": "Let me think about"}
    for most in (9, 0):
        code, requests = job.run(
            lambda _: Completion(thinking, "length", MAX_TOKENS), "--budget", 99, "--concurrency", 2
        )
        assert code == 3 and len(requests) <= most
        assert "were cut off at 1,000 tokens" in capsys.readouterr().err


def test_the_proxy_keeps_its_budget_and_stops_on_a_full_disk(tmp_path):
    def agent(server, budget, concurrency):
        """Asks the same questions each time, and gives the statuses."""

        def ask(number):
            messages = [{"role": "user", "content": f"Question {number}"}]
            request = {"model": "scripted", "messages": messages, "max_tokens": MAX_TOKENS}
            return client.post(f"{proxy.url}/chat/completions", json=request).status_code

        with (
            suppress(ktdfin.UnfinishedError),
            ktdfin.proxy(None, server.url, mask="bright", out=tmp_path, budget=budget, price=PRICE) as proxy,
            httpx.Client(trust_env=False) as client,
            ThreadPoolExecutor(concurrency) as pool,
        ):
            statuses = list(pool.map(ask, range(PROMPTS)))
        return statuses

    with ScriptedModel(growing()) as server:
        job = Job("proxy", [], server, tmp_path)
        for _ in range(2):  # The second start must remember the reply that broke off.
            assert 402 in agent(server, "auto", concurrency=16)
            assert 20 - LONGEST_REPLY < job.bill <= 20
        before = len(server.requests)
        with pytest.MonkeyPatch.context() as patch:
            fill_the_disk(patch)
            agent(server, None, concurrency=1)
        assert len(server.requests) == before + 1
        assert agent(server, None, concurrency=16) == [200] * PROMPTS
    assert job.times_answered().total() == PROMPTS + 1
