"""Options that several commands share."""

import os
import tomllib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from ktdfin.errors import UsageError

if TYPE_CHECKING:
    from ktdfin.auditing import Audit
    from ktdfin.llm import Limits, Model

_HIGHEST_PRICE = 1e6  # US dollars per million tokens

MARKET_HELP = "simulated, a fetched data set such as csi300, a file of bars, or a folder."


def _read_config(context: typer.Context, path: Path | None) -> None:
    if path is None:
        return
    try:
        given = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {path} as TOML in UTF-8: {error}") from error
    names = {flag.lstrip("-"): param for param in context.command.params for flag in param.opts if flag != "--config"}
    context.default_map = {}
    for key, value in given.items():
        option = names.get(key.replace("_", "-"))
        if option is None or isinstance(value, dict):
            raise UsageError(f"{path} sets {key!r}, which is no option. Use top-level keys from: {', '.join(names)}.")
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        context.default_map[option.name] = [text] if option.multiple else text


def _use_language(context: typer.Context, language: str | None) -> None:
    if language or os.environ.get("KTDFIN_LANG"):  # The report is slow to import.
        from ktdfin.report import set_language

        set_language(language)
        context.call_on_close(lambda: set_language(None))


# These two take effect in their callbacks, so a command only has to list them.
Config = Annotated[
    Path | None, Option(callback=_read_config, is_eager=True, help="A TOML file of these options. Flags override it.")
]
Language = Annotated[
    str | None,
    Option(metavar="en|zh", callback=_use_language, help="The report's language; by default KTDFIN_LANG, or English."),
]

MarketName = Annotated[str, Option(help=MARKET_HELP)]
Out = Annotated[Path, Option(help="The folder for the report and the record.")]
DryRun = Annotated[bool, Option("--dry-run", help="Estimate calls and cost, and stop.")]
Windows = Annotated[str | None, Option(help="W1 to W10, short (all ten), long (the default), or START:END.")]
OneWindow = Annotated[str | None, Option(help="One of W1 to W10, long (the default), or START:END.")]
Capital = Annotated[float | None, Option(help="Starting capital; by default the market's usual one.")]
CalendarDays = Annotated[bool, Option("--calendar-days", help="Count day labels in calendar days.")]
Tried = Annotated[int | None, Option(metavar="N", help="How many agents or backtests you tried, these included.")]
Effect = Annotated[float, Option(help="The yearly return that not_found must rule out.")]
FailOn = Annotated[str, Option(metavar="KEYS", help="Exit with 1 if one is found: books, lookahead, memory, skill.")]

MODEL_OPTION = Option(help="A litellm name, such as deepseek/deepseek-flash or openai/NAME.")
ModelName = Annotated[str | None, MODEL_OPTION]
ApiBase = Annotated[str | None, Option(help="The URL of an OpenAI-compatible server.")]
Price = Annotated[str | None, Option(metavar="IN,OUT", help="US dollars per million tokens, if litellm has no price.")]
Effort = Annotated[str | None, Option(help="How long it reasons: none, minimal, low, medium, high, xhigh or max.")]
MaxTokens = Annotated[int | None, Option(help="The longest reply, with its reasoning. Makes --budget exact.")]
Budget = Annotated[float | None, Option(help="Stop before the folder has cost this many US dollars.")]


@dataclass(frozen=True)
class PayingOptions:
    """What a command's calls cost, and how hard it pushes the provider."""

    price: Price = None
    budget: Budget = None
    concurrency: Annotated[int, Option(help="Calls in flight at once.")] = 8
    rate: Annotated[float | None, Option(help="The most calls a minute.")] = None
    timeout: Annotated[float, Option(help="Seconds to wait for the whole of a reply.")] = 600.0
    retries: Annotated[int, Option(help="How often a failed call is sent again.")] = 10
    skip_refused: Annotated[
        bool, Option("--skip-refused", help="Count a prompt that the provider keeps rejecting as unanswered.")
    ] = False

    def prices(self) -> tuple[float, float] | None:
        return parse_price(self.price) if self.price else None

    def limits(self) -> "Limits":
        from ktdfin.llm import Limits

        return Limits(
            self.concurrency, self.rate, self.budget, self.timeout, self.retries, skip_refused=self.skip_refused
        )


@dataclass(frozen=True)
class CallOptions(PayingOptions):
    """How a command calls a model that the user names."""

    api_base: ApiBase = None
    temperature: Annotated[float, Option(help="Left out for a model that refuses it.")] = 0.0
    max_tokens: MaxTokens = None
    effort: Effort = None

    def model(self, name: str) -> "Model":
        from ktdfin.llm import Model

        return Model(name, self.api_base, self.temperature, self.max_tokens, self.prices(), self.effort)


@dataclass(frozen=True)
class EpisodeOptions:
    """The account that an agent trades, and what it is shown."""

    cash: Capital = None
    max_weight: Annotated[float | None, Option(help="The largest weight that a buy may reach.")] = None
    universe: Annotated[
        str | None, Option(metavar="SYMBOLS|FILE|N", help="Offer only these stocks, or the N largest members.")
    ] = None
    max_tool_calls: Annotated[int, Option(help="Tool calls a step, before the agent must act.")] = 99
    harden: Annotated[bool, Option("--harden", help="Also hide price levels and sizes, and coarsen numbers.")] = False

    def keywords(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class VerdictOptions:
    """What an audit is told about the agent."""

    cutoff: Annotated[str | None, Option(metavar="DATE", help="The last day that the model was trained on.")] = None
    no_model: Annotated[
        bool, Option("--no-model", help="No model took part, so memory cannot explain the returns.")
    ] = False
    effect: Effect = 0.10

    def keywords(self) -> dict[str, Any]:
        return {"cutoff": self.cutoff, "model_free": self.no_model, "effect": self.effect}


def parse_price(text: str) -> tuple[float, float]:
    advice = f"--price is {text!r}. Give US dollars per million tokens in and out, as in 0.27,1.1."
    try:
        per_input, per_output = map(float, text.split(","))
    except ValueError:
        raise UsageError(advice) from None
    if not (0 <= per_input < _HIGHEST_PRICE and 0 <= per_output < _HIGHEST_PRICE):
        raise UsageError(advice)
    return per_input, per_output


def failing_keys(fail_on: str, gates: Sequence[str] = ()) -> list[str]:
    """The keys in --fail-on, which may be the audit's questions and any of `gates`."""
    from ktdfin.auditing import QUESTIONS
    from ktdfin.runner import split_list

    keys = split_list(fail_on)
    known = (*gates, *QUESTIONS)
    for key in keys:
        if key not in known:
            raise UsageError(f"--fail-on has {key!r}. Use {', '.join(known)}.")
    return keys


def conclude(audit: "Audit", out: Path, keys: list[str]) -> None:
    """Print an audit and where its report is, and exit with 1 if one of `keys` was found."""
    from ktdfin.report import print_audit, print_text

    print_audit(audit)
    print_text(f"Report: {out / 'report.html'}", "bold")
    if any(verdict.answers[key].status == "found" for verdict in audit.verdicts for key in keys):
        raise typer.Exit(1)
