"""Files that are whole or absent: written atomically, versioned, and checked when read."""

import json
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from competitor.errors import CompetitorError
from competitor.policy.spec import Unknown

VERSION = 1
_LATER_VERSIONS = {"run": 3, "checkpoint": 2, "agent": 2, "export": 2}
MAX_JSON_BYTES = 16 << 20
PARTIAL = ".partial"

Arrays = dict[str, np.ndarray]


class Damaged(ValueError):
    """Stored data is not what was written. `reading` adds the file's name and the fix."""


@contextmanager
def reading(path: Path, kind: type[CompetitorError], fix: str) -> Iterator[None]:
    """Turn whatever goes wrong in making sense of `path` into one error that names it."""
    try:
        yield
    except FileNotFoundError:
        raise _harm(kind, f"{path} is missing.", fix) from None
    except OSError as error:
        raise kind(f"Cannot read {path}: {error.strerror or error}. {fix}") from None
    except Unknown as error:  # and so not damaged
        raise kind(f"Cannot use {path}: {error}. Upgrade competitor.") from None
    except (SafetensorError, ValueError, LookupError, TypeError, AttributeError) as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise _harm(kind, f"{path} is damaged ({str(detail)[:200]}).", fix) from None


def _harm(kind: type[CompetitorError], damage: str, fix: str) -> CompetitorError:
    error = kind(f"{damage} {fix}")
    error.damage = damage
    return error


def set_aside(path: Path, folder: Path) -> None:
    """Move a damaged file out of the way, and keep it."""
    if path.exists():
        folder.mkdir(exist_ok=True)
        os.replace(path, folder / f"{time.time_ns()}-{path.name}")


def replace(path: Path, data: bytes, durable: bool = True) -> None:
    """Readers see the old content or the new. If `durable`, so does a machine that loses power."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + PARTIAL)
    try:
        with open(partial, "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    if durable:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_json(path: Path, kind: str, content: dict[str, Any], durable: bool = True) -> None:
    replace(path, _seal(kind, content, {}).encode(), durable)


def read_json(path: Path, kind: str) -> dict[str, Any]:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise Damaged("it is too large")
    return _unseal(path, kind, path.read_text("utf-8-sig"), {})


def write_arrays(path: Path, kind: str, content: dict[str, Any], arrays: Arrays) -> None:
    """A safetensors file, with `content` as JSON in its metadata."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    replace(path, safetensors.numpy.save(arrays, {"competitor": _seal(kind, content, arrays)}))


def read_arrays(path: Path, kind: str) -> tuple[dict[str, Any], Arrays]:
    with safe_open(path, "np") as file:
        text = (file.metadata() or {}).get("competitor", "{}")
        names = file.keys()
        arrays = {name: file.get_tensor(name) for name in names}
    return _unseal(path, kind, text, arrays), arrays


def _checksum(content: dict[str, Any], arrays: Arrays) -> int:
    checksum = zlib.crc32(json.dumps(content, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name}{array.dtype.str}{array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.data, checksum)
    return checksum


def _seal(kind: str, content: dict[str, Any], arrays: Arrays) -> str:
    version, crc32 = _LATER_VERSIONS.get(kind, VERSION), _checksum(content, arrays)
    seal = {"format": f"competitor {kind}", "version": version, "crc32": crc32}
    return json.dumps(seal | content, indent=None if arrays else 1)


def _unseal(path: Path, kind: str, text: str, arrays: Arrays) -> dict[str, Any]:
    try:
        content = json.loads(text)
    except RecursionError:
        raise Damaged("it is nested too deeply") from None
    if not isinstance(content, dict) or content.pop("format", None) != f"competitor {kind}":
        raise Damaged(f"it is not a competitor {kind} file")
    if (version := content.pop("version")) > (newest := _LATER_VERSIONS.get(kind, VERSION)):
        raise CompetitorError(
            f"{path} has format version {version}, and this release reads up to {newest}. "
            "Upgrade competitor."
        )
    if content.pop("crc32") != _checksum(content, arrays):
        raise Damaged("its checksum does not match")
    return content
