"""Runs code once the user has imported a module, without ever importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any


def when_imported(name: str, action: Callable[[], None]) -> None:
    """Call `action` now if the top-level module `name` is loaded, or else right after it loads."""
    if sys.modules.get(name) is not None:
        action()
    else:
        sys.meta_path.insert(0, _Watcher(name, action))


class _Watcher:
    """A finder that finds nothing itself. A search need not lead to an import, so it stays."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name = name
        self._action: Callable[[], None] | None = action

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name or self._action is None:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _NotifyingLoader(spec.loader, self._fire)  # type: ignore[assignment]
                return spec
        return None

    def _fire(self) -> None:
        action, self._action = self._action, None
        if action is not None:
            action()


class _NotifyingLoader:
    def __init__(self, loader: Any, notify: Callable[[], None]) -> None:
        self._loader = loader
        self._notify = notify

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader  # Leave no trace in the module.
        self._loader.exec_module(module)
        self._notify()
