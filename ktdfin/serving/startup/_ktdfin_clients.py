"""Changes to the vendors' clients that a proxy alone cannot serve. Each is made when its module is imported.

This file runs in the agent's own Python, which may be 3.9 and need not have ktdfin. It uses only the standard library.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # Importing `typing` would slow the start of every process.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_BAOSTOCK_URL = "http://prices.ktdfin.invalid/baostock/"
_BAOSTOCK_HEADER_LENGTH = 21
_SINA_DECODER = """function d(text) { return JSON.parse(text.replace(/'/g, '"')); }"""


def install() -> None:
    """Arrange for the changes, without importing any client."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
    for name, change in _CHANGES.items():
        if name in sys.modules:
            change(sys.modules[name])


def _post_baostock_messages(module: Any) -> None:
    """baostock speaks over a bare socket, which ignores proxies. Its messages are posted instead."""

    def send_msg(message: str) -> str | None:
        from urllib.request import build_opener

        method = message[_BAOSTOCK_HEADER_LENGTH:].partition("\1")[0]
        try:
            with build_opener().open(_BAOSTOCK_URL + method, message.encode()) as reply:
                return reply.read().decode()
        except OSError:
            return None  # The client reports this as a network error.

    module.SocketUtil.connect = lambda *_: None
    module.send_msg = send_msg


def _decode_sina_as_json(module: Any) -> None:
    """Sina's bars are served as JSON, and not in the encoding for which akshare has a script."""
    module.hk_js_decode = _SINA_DECODER


def _move_efinance_cache(module: Any) -> None:
    """efinance keeps its searches inside its own package, where they would outlive the run."""
    from pathlib import Path

    module.SEARCH_RESULT_CACHE_PATH = str(Path.home() / ".efinance-search-cache.json")


def _open_yfinance_caches_in_turn(module: Any) -> None:
    """In a fresh home, the threads of `download` race to create these databases, and the loser drops its ticker."""
    import threading

    lock = threading.Lock()

    def in_turn(get_cache: Any) -> Any:
        def get_opened_cache() -> Any:
            with lock:
                cache = get_cache()
                if hasattr(cache, "initialise"):
                    cache.initialise()
                return cache

        return get_opened_cache

    for name in vars(module).keys() & {"get_tz_cache", "get_cookie_cache"}:
        setattr(module, name, in_turn(getattr(module, name)))


_CHANGES = {
    "baostock.util.socketutil": _post_baostock_messages,
    "akshare.stock.cons": _decode_sina_as_json,
    "efinance.config": _move_efinance_cache,
    "yfinance.cache": _open_yfinance_caches_in_turn,
}


class _Finder:
    """Lets the other finders find a module, and changes it as soon as it has run."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _CHANGES:
            return None
        for finder in sys.meta_path:
            spec = None if finder is self else finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        self._loader.exec_module(module)
        _CHANGES[module.__name__](module)
