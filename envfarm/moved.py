"""Keeps the import paths of earlier releases working."""

import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class Forwarder:
    """An old module has the names of the modules that took its place, and imports them late."""

    def __init__(self, moves: Mapping[str, list[str]]) -> None:
        self._moves = moves
        sys.meta_path.append(self)

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self._moves:
            return None
        return ModuleSpec(name, self, is_package=not self._moves[name])  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        def find(name: str) -> Any:
            places = () if name.startswith("__") else self._moves[module.__name__]
            for place in map(import_module, places):
                if hasattr(place, name):
                    return getattr(place, name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = find


def into(package: str, old: str, **folders: str) -> dict[str, list[str]]:
    """Moves of modules that kept their names, from `old` to each of the package's `folders`."""
    return {
        f"{old}.{name}": [f"{package}.{folder}.{name}"]
        for folder, names in folders.items()
        for name in names.split()
    }
