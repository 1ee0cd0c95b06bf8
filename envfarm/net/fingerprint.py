"""What makes two simulators the same env: source, package versions, arguments and spaces."""

import hashlib
import json
import os
import site
import sys
import sysconfig
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from envfarm.envs import ids
from envfarm.net import wire

# Each part maps names to short texts, so that a difference can be named.
Fingerprint = dict[str, dict[str, str]]

_PARTS = {
    "source": "the source of {}",
    "versions": "the version of {}",
    "arguments": "the argument {}",
    "spaces": "the {} space",
}
_FRAMEWORK = ("__main__", "builtins", "abc", "typing", "envfarm", "gym", "gymnasium")


def sources(layers: list[Any], loaded_before: Collection[str]) -> dict[str, Path]:
    """The files that define the env's classes, and the user's own that building it imported."""
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    ours = {module.__name__ for module in _defining(layers)}
    files = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and file.endswith(".py") and os.path.isfile(file):
            # Our own packages may be installed in place, outside any site-packages.
            toolkit = name.partition(".")[0] in ("envfarm", "competitor")
            library = toolkit or file.startswith(installed) or "site-packages" in file
            if name in ours or not (library or name in loaded_before):
                parts = Path(file).parts
                depth = name.count(".") + 1 + (parts[-1] == "__init__.py")
                files["/".join(parts[-depth:])] = Path(file)
    return files


def take(
    layers: list[Any], files: Mapping[str, Path], args: Mapping[str, Any], spaces: Mapping[str, Any]
) -> Fingerprint:
    versions = {}
    for package in {module.__name__.partition(".")[0] for module in _defining(layers)}:
        if hasattr(sys.modules.get(package), "__path__"):  # and not a lone file of the user's
            with suppress(metadata.PackageNotFoundError):
                versions[package] = metadata.version(package)
    return {
        "source": hashes(files),
        "versions": versions,
        "arguments": {key: _argument(value) for key, value in args.items() if key != "render_mode"},
        "spaces": {name: _hash(wire.encode(space, lossy=True)) for name, space in spaces.items()},
    }


def hashes(files: Mapping[str, Path]) -> dict[str, str]:
    """Of those that can be read. Line endings do not count."""
    found = {}
    for name, file in files.items():
        with suppress(OSError):
            found[name] = _hash(file.read_bytes().replace(b"\r\n", b"\n"))
    return found


def key_of(env_id: str, args: Mapping[str, Any]) -> bytes:
    """Equal for requests that the same simulator can serve."""
    return wire.encode([env_id, sorted(args.items())])


def digest(fingerprint: Fingerprint) -> str:
    return _hash(json.dumps(fingerprint, sort_keys=True).encode())[:8]


def differences(expected: Fingerprint, found: Fingerprint) -> list[str]:
    """A part that is left out of `expected` may be anything."""
    named = []
    for part, label in _PARTS.items():
        ours, theirs = expected.get(part, found[part]), found[part]
        # A file that only one side imported shows as a change in the file that imports it.
        names = ours.keys() & theirs.keys() if part in ("source", "versions") else ours | theirs
        for name in sorted(names):
            if (old := ours.get(name, "none")) != (new := theirs.get(name, "none")):
                values = f" ({new}, not {old})" if part in ("versions", "arguments") else ""
                named.append(label.format(name) + values)
    return named


def local_copy(env_id: str, found: Fingerprint) -> Fingerprint:
    """`found`, as it would be with this machine's copies of the user's files. Imports nothing."""
    source = ids.split(env_id)[0]
    if not source:
        return found
    folder = Path(source).parent if source.endswith(".py") else Path()
    names = [name for name in found["source"] if not name.startswith("/") and ".." not in name]
    files = {name: folder / name for name in names if name.endswith(".py")}
    return found | {"source": hashes(files)}


def _defining(layers: list[Any]) -> Iterator[ModuleType]:
    """The modules of the env's classes and its wrappers', less the framework's own."""
    for name in (kind.__module__ for layer in layers for kind in type(layer).__mro__):
        framework = name.partition(".")[0] in _FRAMEWORK and ".envs." not in name
        if not framework and name in sys.modules:
            yield sys.modules[name]


def _argument(value: Any) -> str:
    def plain(item: Any) -> Any:
        if isinstance(item, str | os.PathLike):  # machines keep their files in different folders
            return os.path.basename(item) if os.path.isabs(item) else os.fspath(item)
        if isinstance(item, Mapping):
            return {str(key): plain(inner) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return [plain(inner) for inner in item]
        if hasattr(item, "tolist") and not isinstance(item, type):
            return item.tolist()
        return item if isinstance(item, int | float | None) else type(item).__name__

    text = json.dumps(plain(value), sort_keys=True, default=str)
    return text if len(text) <= 40 else _hash(text.encode())


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
