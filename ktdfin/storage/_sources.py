"""What a folder's work was made from, beyond its settings: a model's server, an agent's code, a recording.

The same settings can ask a different question if one of these has changed, so each is noted and compared. One that an
earlier release did not note is taken to be what it is now.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from ktdfin.errors import DataError
from ktdfin.storage._files import write_json
from ktdfin.storage._folder import read_manifest, refuse_changes

_FORMAT = 1
_FILE = "sources.json"
_SIGNS_OF_A_CREDENTIAL = ("key", "auth", "token", "secret", "cookie", "password")
_USUAL_ENDING = re.compile(r"(?:/v1)?(?:/(?:chat/completions|responses|messages))?/*$")


def keep_sources(folder: Path, kind: str, sources: Mapping[str, str], holds_work: bool, anyway: bool = False) -> None:
    """Note the sources, by their names in words. Refuse any that differs from that of the work which the folder holds.

    `anyway` is the user's word that the change makes no difference.
    """
    if holds_work and not anyway:
        way_on = "pass `--resume-anyway` if that change cannot have altered the stored results"
        refuse_changes(folder, kind, changed_sources(folder, sources), way_on)
    noted = _noted_in(folder)
    if not sources.items() <= noted.items():
        write_json(folder / _FILE, {"format": _FORMAT, "sources": noted | dict(sources)})


def has_sources(folder: Path) -> bool:
    return (folder / _FILE).is_file()


def changed_sources(folder: Path, sources: Mapping[str, str]) -> list[str]:
    """Each source that differs from the one noted in the folder, in words."""
    noted = _noted_in(folder)
    return [f"{name} was {noted[name]}, now {now}" for name, now in sources.items() if noted.get(name, now) != now]


def digest_of_content(content: object) -> str:
    """A short name for any JSON value, such as a source that is too long or too private to be noted itself."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:12]


def names_of(securities: Iterable[Any]) -> dict[str, str]:
    """As a source, what prompts say of each security. A market's fingerprint covers only its symbols and numbers."""
    described = sorted([each.symbol, each.name, each.name_en, each.industry] for each in securities)
    return {"the digest of the companies' names and industries": digest_of_content(described)}


def endpoint_of(url: str) -> str:
    """What tells one server's models from another's: the URL's host, port, path and query, without any credential."""
    parts = urlsplit(url)
    address = parts.netloc.rpartition("@")[2].lower()
    query = urlencode(sorted(pair for pair in parse_qsl(parts.query) if not is_credential(pair[0])))
    return address + _USUAL_ENDING.sub("", parts.path, count=1) + (f"?{query}" if query else "")


def is_credential(name: str) -> bool:
    """Whether a header or a parameter of this name holds a key."""
    return any(sign in name.lower() for sign in _SIGNS_OF_A_CREDENTIAL)


def _noted_in(folder: Path) -> dict[str, str]:
    path = folder / _FILE
    noted = read_manifest(path, _FORMAT).get("sources") if path.is_file() else {}
    if not isinstance(noted, dict):
        raise DataError(f"{path} is damaged. Restore it from a copy, or delete it.")
    return noted
