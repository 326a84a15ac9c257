"""The recall folder: its settings, every call, and the market, so that it can be scored again anywhere."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ktdfin.errors import DataError, UsageError
from ktdfin.llm import (
    Call,
    ContextFull,
    Limits,
    Model,
    Plan,
    Prompt,
    Reply,
    Session,
    call_notes,
    has_replies,
    log_path,
    open_session,
    plan_calls,
    read_calls,
    read_settings,
    resumes,
    usage_in,
)
from ktdfin.market import Market, as_first_stored, read_snapshot, write_snapshot
from ktdfin.memory.recall._batch_files import check_questions_path, how_to_submit, read_replies, write_questions
from ktdfin.memory.recall._questions import Question, StockQuestion, label_of, questions_of, request_for
from ktdfin.memory.recall._replies import read_directions, read_scores
from ktdfin.memory.recall._survey import Answers, Survey
from ktdfin.stats import share_by_place
from ktdfin.storage import keep_sources, names_of, refuse_strays
from ktdfin.tables import shown
from ktdfin.wording import say

_KIND = "recall"  # also the name of the one call log
_SNAPSHOT = "market.parquet"
_TOKENS_A_SCORE = 10
_UNNAMED = Model("unnamed")  # as folders store it


def upgrade(stored: dict[str, Any]) -> dict[str, Any]:
    """A folder's settings from any release, with every key that today's reads.

    Release 7f71cb4 asked nothing about the index's history, and had no quick test. No release had a universe.
    """
    return {"history": None, "quick": None, "universe": None} | stored


def as_begun(folder: Path, survey: Survey, batch_was_given: bool) -> Survey:
    """The survey that a folder with replies goes on with. An earlier release's gets no further questions to pay for."""
    # Questions that were written to a file may still await their answers.
    survey = replace(survey, market=as_first_stored(survey.market, folder / _SNAPSHOT))
    if not has_replies(folder):
        return survey
    with _stored_settings(folder) as settings:
        if not settings:
            return survey
        batch = survey.batch if batch_was_given else settings["batch"]
        return replace(survey, batch=batch, history=survey.history if settings["history"] else ())


def plan_recall(folder: Path, survey: Survey, model: Model | None) -> Plan:
    """Estimate from the real prompts. Nothing is written or sent."""
    model = model or _stored_model(folder)
    begun = resumes(folder, _KIND, _settings(survey, model))
    prompts = _prompts(survey, model, _answered_calls(folder) if begun else {})
    periods = len(survey.periods)
    plan = plan_calls(folder if begun else None, prompts, f"{periods:,} periods", f"{_TOKENS_A_SCORE} tokens a score")
    return replace(plan, periods=periods)


def ask_model(
    folder: Path, survey: Survey, model: Model, limits: Limits | None, show_progress: bool = False
) -> Answers:
    """Ask whatever the folder holds no reply to."""
    with _session(folder, survey, model, limits, show_progress) as session:
        anyway = bool(limits and limits.resume_anyway)
        keep_sources(folder, _KIND, names_of(survey.market.securities), has_replies(folder), anyway)
        try:
            session.ask_all(model.name, _prompts(survey, model, _answered_calls(folder)), skip_too_long=False)
        except ContextFull as error:
            raise UsageError(
                f"{survey.batch} stocks in a call are too many for {model.name}. Use a smaller `--batch`."
            ) from error
        return _answers(folder, survey, model)


def export_questions(folder: Path, survey: Survey, model: Model | None, path: Path) -> Plan:
    """Write what the folder holds no reply to. The folder keeps the market, so later data cannot orphan the answers."""
    model = model or _stored_model(folder)
    check_questions_path(path, model != _UNNAMED)
    with _session(folder, survey, model):
        answered = _answered_calls(folder)
        left = {name: question for name, question in _by_id(survey).items() if question.key not in answered}
        if not left:
            raise UsageError(f"{folder} has a reply to every question, so there is nothing to write to {path}.")
        write_questions(path, {name: request_for(survey, question) for name, question in left.items()}, model)
    plan = plan_recall(folder, survey, model)
    then = f"{how_to_submit(path, model)}Then repeat the command with `--answers FILE` in place of `--questions`."
    return replace(plan, summary=f"Wrote {len(left):,} questions to {path}, for the model to answer. {then}", notes=())


def import_answers(folder: Path, survey: Survey, model: Model | None, path: Path) -> Answers:
    """Store a file's replies in the folder, as if the model had been called. No model is."""
    replies = read_replies(path)
    model = model or _stored_model(folder)
    if read_settings(folder, _KIND) and (folder / _SNAPSHOT).exists():
        as_written = _stored_survey(folder)
        if replies.keys() <= _by_id(as_written).keys():
            survey = as_written
    questions = _by_id(survey)
    strangers = [name for name in replies if name not in questions]
    if strangers:
        raise DataError(
            f"{len(strangers):,} of the {len(replies):,} answers in {path} are to other questions, such as "
            f"{shown(strangers[0])}. Use the `--out` and the options that `--questions` had, and "
            "leave the ids as they were written."
        )
    with _session(folder, survey, model) as session:
        answered = _answered_calls(folder)
        _refuse_other_answers(folder, path, {questions[name].key: reply for name, reply in replies.items()}, answered)
        prompts = {prompt.key: prompt for prompt in _prompts(survey, model, answered)}
        session.store((prompts[questions[name].key], reply) for name, reply in replies.items())
        return _answers(folder, survey, model)


def read_answers(folder: Path) -> Answers:
    """The answers in a finished folder. No model is called."""
    if read_settings(folder, _KIND) is None:
        raise DataError(f"{folder} is not a recall folder. Give the folder that `ktdfin recall` wrote.")
    return _answers(folder, _stored_survey(folder), _stored_model(folder))


@contextmanager
def _session(
    folder: Path, survey: Survey, model: Model, limits: Limits | None = None, show_progress: bool = False
) -> Iterator[Session]:
    if read_settings(folder, _KIND) is None:
        refuse_strays(folder, "recall test", ["settings.json", "run.json", _SNAPSHOT])
    with open_session(folder, _KIND, _settings(survey, model), limits, show_progress) as session:
        if not has_replies(folder) or not (folder / _SNAPSHOT).exists():
            write_snapshot(survey.market, folder / _SNAPSHOT)
        yield session


def _settings(survey: Survey, model: Model) -> dict[str, object]:
    return {
        "model": model.settings(),
        "market": survey.market.fingerprint(),
        "period": survey.unit,
        "batch": survey.batch,
        "periods": _as_text(survey.market, survey.periods),
        "history": _as_text(survey.market, survey.history) or None,
        "quick": survey.quick or None,
        "universe": survey.universe,
    }


def _as_text(market: Market, spans: tuple[range, ...]) -> list[str]:
    return [f"{market.days[span[0]]}:{market.days[span[-1]]}" for span in spans]


@contextmanager
def _stored_settings(folder: Path) -> Iterator[dict[str, Any]]:
    """Empty in a new folder. A fault that the block finds in them is reported as damage."""
    try:
        stored = read_settings(folder, _KIND)
        yield upgrade(stored) if stored else {}
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise DataError(f"{folder} is damaged ({error!r}). Restore it from a copy.") from error


def _stored_survey(folder: Path) -> Survey:
    market = read_snapshot(folder / _SNAPSHOT)

    def rows(spans: list[str]) -> tuple[range, ...]:
        return tuple(market.periods(*np.array(span.split(":"), "datetime64[D]")) for span in spans)

    with _stored_settings(folder) as settings:
        if settings["market"] != market.fingerprint():
            raise ValueError("market.parquet is not the market that was asked about")
        history = rows(settings["history"] or [])
        quick = bool(settings["quick"])
        universe = settings["universe"] and tuple(settings["universe"])
        periods = rows(settings["periods"])
        return Survey(market, settings["period"], periods, settings["batch"], history, quick, universe)


def _stored_model(folder: Path) -> Model:
    with _stored_settings(folder) as settings:
        return Model(**settings["model"]) if settings else _UNNAMED


def _by_id(survey: Survey) -> dict[str, Question]:
    """An id ends in a digest of what is asked, so an answer cannot be taken for one to another question."""
    questions = {}
    for question in questions_of(survey):
        if isinstance(question, StockQuestion):
            asked = [*_as_text(survey.market, (survey.periods[question.period],))]
            asked += [security.symbol for security in question.securities]
        else:
            asked = _as_text(survey.market, tuple(survey.index_spans[span] for span in question.spans))
            asked.append(survey.market.benchmark.name)
        digest = hashlib.sha256(" ".join(asked).encode()).hexdigest()[:8]
        questions[f"q{question.key.replace('.', '_')}_{digest}"] = question
    return questions


def _refuse_other_answers(folder: Path, path: Path, replies: Mapping[str, Reply], answered: Mapping[str, Call]) -> None:
    """Stored replies stand, so scoring would pass over the file's without a word."""
    stored = {key: call.reply.text for key, call in answered.items() if call.reply}
    changed = sum(stored.get(key, reply.text) != reply.text for key, reply in replies.items())
    if changed:
        raise UsageError(
            f"{folder} already holds other answers to {changed:,} of the questions in {path}. "
            f"Score this file in a new `--out`."
        )


def _prompts(survey: Survey, model: Model, answered: dict[str, Call]) -> list[Prompt]:
    """A question that was answered stands as it was sent, so that new wording or a renamed company costs no call."""
    prompts = []
    for question in questions_of(survey):
        request = answered[question.key].request if question.key in answered else request_for(survey, question)
        scores = len(question.securities if isinstance(question, StockQuestion) else question.spans)
        prompts.append(Prompt(model, request, _KIND, question.key, _TOKENS_A_SCORE * scores))
    return prompts


def _answered_calls(folder: Path) -> dict[str, Call]:
    calls = read_calls(log_path(folder, _KIND))
    return {call.key: call for call in calls if call.reply and not call.reply.empty}


def _answers(folder: Path, survey: Survey, model: Model) -> Answers:
    calls = _answered_calls(folder)
    replies = {key: call.reply.text for key, call in calls.items() if call.reply}
    questions = questions_of(survey)
    missing = sum(question.key not in replies for question in questions)
    notes = call_notes(folder, model)
    if missing and not any(call.sent.get("imported") for call in calls.values()):
        raise DataError(
            f"{folder} lacks {missing:,} of {len(questions):,} replies. "
            "Repeat the `ktdfin recall` command that made it."
        )
    if missing:
        partial = say(
            "{n:,} of the {all:,} questions have no reply yet, and count as unanswered. --questions writes them again.",
            n=missing,
            all=len(questions),
        )
        notes.append(partial)

    scores = np.full(survey.asked.shape, np.nan)
    unknown_stocks = np.zeros(len(survey.periods), int)
    as_listed = []
    index_scores = np.full(len(survey.index_spans), np.nan)
    unknown_index = np.zeros(len(survey.index_spans), bool)
    for question in questions:
        reply = replies.get(question.key, "")
        if isinstance(question, StockQuestion):
            for symbol, score in read_scores(reply, question.securities).items():
                scores[question.period, survey.market.columns[symbol]] = score
                unknown_stocks[question.period] += np.isnan(score)
            columns = [survey.market.columns[security.symbol] for security in question.securities]
            as_listed.append(scores[question.period, columns])
        else:
            spans = {label_of(survey, span): span for span in question.spans}
            for label, score in read_directions(reply, list(spans)).items():
                index_scores[spans[label]] = score
                unknown_index[spans[label]] = np.isnan(score)
    direction, history = np.split(index_scores, [len(survey.periods)])
    return Answers(
        survey,
        "an unnamed model" if model == _UNNAMED else model.name,
        scores,
        direction,
        usage=usage_in(folder),
        history=history,
        unknown_stocks=unknown_stocks,
        unknown_index=unknown_index,
        notes=tuple(notes),
        by_place=share_by_place(as_listed),
    )
