"""What a proxy is told, checked before it starts."""

import datetime as dt
import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from ktdfin.errors import UsageError
from ktdfin.gateway._protocols import ALLOWABLE
from ktdfin.llm import Budget, check_budget, scrub
from ktdfin.masking import LEVELS
from ktdfin.storage import endpoint_of, is_credential
from ktdfin.systems import ProxyPreset

DATE_HEADER = "x-ktdfin-date"

# Where ktdfin sets the agent's clock, the day is the same at each start. The bars are daily, so no time of day is data.
_TIME_OF_DAY = r"(?<=\d{4}-\d\d-\d\d[ T])\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"

_ALIASES_NOTE = (
    "Securities and indices appear under labels such as asset_NNNN. Write them exactly as given, also in tool calls."
)
_DATES_NOTE = (
    "Dates appear as labels that count trading days: day_-N is N days before day_+0, and day_+N is N days after it. "
    "Months, quarters and years are counted likewise. Wherever a date is asked for, in any format, write such a label."
)


@dataclass(frozen=True)
class ProxySettings:
    """With no `upstream`, each call goes to the host that the agent addressed, which a `Tunnel` tells."""

    upstream: str | None
    level: str = "blinded"
    as_of: dt.date | None = None
    seed: int | None = None
    date_pattern: str | None = None
    allow: tuple[str, ...] = ()
    explain: bool = False
    industries: bool = False
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    preset: ProxyPreset | None = None
    budget: Budget = "auto"
    price: tuple[float, float] | None = None
    sets_clock: bool = False
    resume_anyway: bool = False

    def __post_init__(self) -> None:
        if self.level not in LEVELS:
            raise UsageError(f"`--mask` is {self.level!r}. A proxy takes one of {', '.join(LEVELS)}.")
        for allowed in self.allow:
            if allowed not in ALLOWABLE:
                raise UsageError(f"`--allow` has {allowed!r}. Use {', '.join(ALLOWABLE)}.")
        if self.as_of and not 1920 <= self.as_of.year < 2100:
            raise UsageError(f"`--as-of` is {self.as_of}. Give a day from 1920 to 2099.")
        check_budget(self.budget)
        if self.price is not None and not (len(self.price) == 2 and all(0 <= part < math.inf for part in self.price)):
            raise UsageError("The price needs US dollars per million tokens in and out.")
        if self.upstream is not None and not _is_url(self.upstream):
            raise UsageError("`--upstream` is no URL. Give the provider's base URL, such as https://api.openai.com/v1.")
        try:
            re.compile(self.date_pattern or "")
        except (re.error, RecursionError, OverflowError) as error:
            raise UsageError(f"`--date-pattern` is no regular expression: {error}.") from None

    @property
    def note(self) -> str:
        """What --explain tells the model."""
        notes = {"stock-blind": [_ALIASES_NOTE], "date-blind": [_DATES_NOTE], "blinded": [_ALIASES_NOTE, _DATES_NOTE]}
        return " ".join(notes.get(self.level, [])) if self.explain else ""

    @property
    def pattern_of_dates(self) -> str | None:
        """The user's pattern, or else the preset's."""
        return self.date_pattern or (self.preset.date_pattern if self.preset else None)

    @property
    def wall_clock(self) -> str:
        """The pattern for stamps in a request that differ from one start to the next."""
        if self.sets_clock:
            return f"{_TIME_OF_DAY}|{_UUID}"
        return self.preset.wall_clock if self.preset else ""

    @property
    def upstream_address(self) -> str:
        """The stated upstream's host and port, or empty."""
        return address_of(self.upstream or "")

    @property
    def base_path(self) -> str:
        """The stated upstream's path and query. A gateway or Azure tells its models apart by them."""
        return scrub(endpoint_of(self.upstream or "").removeprefix(self.upstream_address))

    @property
    def password(self) -> str:
        """What the proxy's own URL must begin with if the upstream's holds a key. It is the same at each start."""
        parts = urlsplit(self.upstream or "")
        if parts.username or parts.password or any(is_credential(name) for name, _ in parse_qsl(parts.query)):
            return "/" + hashlib.sha256(parts.geturl().encode()).hexdigest()[:32]
        return ""

    def target(self, origin: str, path: str, query: str) -> str:
        """The provider's URL for a call that the agent sent to `origin`.

        A base URL that names a version replaces the agent's own, and whatever stands before that.
        """
        if self.upstream is None:
            return f"{origin}{path}?{query}" if query else origin + path
        parts = urlsplit(self.upstream)
        base = re.sub(r"/(?:chat/completions|responses|messages)$", "", parts.path.rstrip("/"))
        if base and path.startswith(f"{base}/"):  # The agent addressed this very base URL.
            path = path.removeprefix(base)
        if re.search(r"/v\d|/deployments/", base):
            path = re.sub(r"^(?:/[\w-]+)*?(?:/v\d\w*)+(?=/)", "", path)
        path = re.sub(r"^(?:/v1)+(?=/)", "/v1", path)  # Anthropic's client adds its own to a base URL that has one.
        return parts._replace(path=base + path, query="&".join(filter(None, [parts.query, query]))).geturl()


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def address_of(url: str) -> str:
    """A URL's host, with the port if one is given, and without any password."""
    return urlsplit(url).netloc.rpartition("@")[2].lower()


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(sound) and not re.search(r"\s", text)
