"""Values on osim-rl's wires: JSON over HTTP, and JSON or msgpack through Redis. Only data."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgpack
import numpy as np

from envfarm.envs.layout import MAX_DEPTH

OUR_HEADER = "Competitor-Grader", "1"  # marks a grader that describes its task, in this version
MAX_REQUEST_BYTES = 1 << 20  # a request holds one action at most
MAX_REPLY_BYTES = 64 << 20


def plain(value: Any, depth: int = 0) -> Any:
    """Numbers, text, lists and dicts. A float32 becomes the float of exactly its value."""
    if depth > 2 * MAX_DEPTH:
        raise ValueError(f"it is nested more than {2 * MAX_DEPTH} deep")
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "biuf":
            return value.tolist()
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, int) and abs(value) >= 2**63:  # more than msgpack holds
        return str(value)
    return value if isinstance(value, str | int | float | None) else repr(value)


def numbered(value: Any) -> Any:
    """Keys that are numbers travel as text. This lets a layout find them by number again."""
    if isinstance(value, dict):
        return _Numbered({key: numbered(item) for key, item in value.items()})
    return [numbered(item) for item in value] if isinstance(value, list) else value


class _Numbered(dict[Any, Any]):
    def __missing__(self, key: Any) -> Any:
        if isinstance(key, str):
            raise KeyError(key)
        return self[str(key)]


def from_json(data: bytes) -> Any:
    """Raises ValueError."""
    try:
        return plain(json.loads(data))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def from_msgpack(data: bytes) -> Any:
    """Raises ValueError."""
    try:
        return plain(msgpack.unpackb(data, object_hook=_array, strict_map_key=False))
    except (ValueError, TypeError, LookupError, msgpack.UnpackException) as error:
        raise ValueError(str(error) or type(error).__name__) from None


class Encoding(NamedTuple):
    """How a message goes through Redis."""

    write: Callable[[Any], bytes]
    read: Callable[[bytes], Any]  # raises ValueError


JSON = Encoding(lambda value: json.dumps(value).encode(), from_json)
MSGPACK = Encoding(msgpack.packb, from_msgpack)


def encoding_in(year: int) -> Encoding:
    """osim-rl changed from JSON to msgpack in June 2019."""
    return JSON if year < 2019 else MSGPACK


def encoding_of(message: bytes) -> Encoding:
    """Every message is a map, and msgpack's never start with a brace."""
    return JSON if message.lstrip().startswith(b"{") else MSGPACK


def _array(value: dict[Any, Any]) -> Any:
    """osim-rl sends arrays as msgpack-numpy does. That library would unpickle arrays of objects."""
    if b"nd" not in value:
        return value
    name = value[b"type"]
    if value.get(b"kind") or not re.fullmatch(r"[<>|=][biuf][1248]", str(name)):
        raise ValueError("an array holds something other than numbers")
    return np.frombuffer(value[b"data"], name).reshape(value.get(b"shape", ()))


def quoted(text: Any) -> str:
    """The other side's words, made short and safe for a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in str(text)[:500]).strip()
