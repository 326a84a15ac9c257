"""What a vendor's module is asked, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class VendorRequest:
    """One HTTP request of the agent's. `host` is in lower case, without a port."""

    method: str
    host: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""


@dataclass(frozen=True)
class VendorReply:
    """The reply in the vendor's own format.

    Attributes
    ----------
    served
        The canonical symbols whose bars or quotes the reply holds.
    unknown
        The symbols that were asked for and that the market lacks, as the agent spelled them.
    """

    body: bytes
    content_type: str = "application/json"
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    served: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
