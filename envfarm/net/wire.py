"""The wire format: msgpack, with arrays as a typed header and their raw bytes. Only data."""

import enum
import math
import re
import reprlib
import struct
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import msgpack
import numpy as np

from envfarm.envs.arrays import to_array
from envfarm.errors import EnvfarmError, SimulatorFault, from_code

MAX_BYTES = 256 << 20
MAX_DEPTH = 100
MAX_VALUES = 1 << 20  # in a message's lists and dicts together; an array counts as one

# A reply starts with one of these bytes, so a farm can pass it on without decoding it.
RESULT, ERROR, FAULT = b"R", b"E", b"F"
HEARTBEAT, RETIRING = b"H", b"W"  # only from a worker to its farm

_SMALL_BYTES = 4096
_INFO_DEPTH, _INFO_KEYS = 32, 10_000
_SIMPLE = {bool, int, float, type(None), np.bool_, np.int32, np.int64, np.float32, np.float64}
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep"
_ARRAY, _SCALAR, _TUPLE, _BIG_INT = range(1, 5)
_TUPLE_MARK = msgpack.ExtType(_TUPLE, b"")  # a tuple travels as a list that starts with this
_DTYPE = re.compile(rb"[<>|][biufcSU][1-9][0-9]{0,5}")


class WireError(EnvfarmError):
    """A value cannot be sent, or a message cannot be read."""


def encode(value: Any, lossy: bool = False) -> bytes:
    """With `lossy`, an object that is not data goes as its `repr`; otherwise it is an error."""
    try:
        data = msgpack.packb(value, default=partial(_plain, lossy=lossy), strict_types=True)
    except (TypeError, ValueError, RecursionError) as error:
        raise WireError(f"Cannot send this value: {error}.") from None
    if len(data) > MAX_BYTES:
        raise WireError(f"A message of {len(data)} bytes is over the limit of {MAX_BYTES}.")
    return data


def decode(data: bytes) -> Any:
    containers = values = 0

    def counted(items: Any) -> Any:
        nonlocal containers, values
        containers += 1
        values += len(items)
        if values > MAX_VALUES:
            raise ValueError(f"it holds over {MAX_VALUES} values, where an array would do")
        if type(items) is list and items and items[0] is _TUPLE_MARK:
            return tuple(items[1:])
        return items

    try:
        if len(data) > _SMALL_BYTES:  # lists are made at their claimed size, so check the claims
            reader = msgpack.Unpacker(max_buffer_size=len(data))
            reader.feed(data)
            reader.skip()
        most = min(len(data), MAX_VALUES)
        value = msgpack.unpackb(
            data,
            ext_hook=_extension,
            list_hook=counted,
            object_hook=counted,
            strict_map_key=False,
            max_array_len=most,
            max_map_len=most,
        )
        if containers > MAX_DEPTH:
            _check_depth(value)
        return value
    except msgpack.StackError:
        raise WireError(f"A message is malformed: {_TOO_DEEP}.") from None
    except (TypeError, ValueError, OverflowError, struct.error, msgpack.UnpackException) as error:
        raise WireError(f"A message is malformed: {str(error) or type(error).__name__}.") from None


def _check_depth(value: Any, most: int = MAX_DEPTH) -> None:
    level = [value]
    for _ in range(most):
        if not level:
            return
        inner = (item.values() if type(item) is dict else item for item in level)
        level = [item for items in inner for item in items if type(item) in (dict, list, tuple)]
    if level:
        raise ValueError(_TOO_DEEP)


def portable(info: dict[Any, Any], depth: int = 0) -> dict[Any, Any]:
    """An env's `info`, with text in place of whatever could not be sent, or read on arrival."""
    if _is_tidy(info):
        return info
    with suppress(Exception):  # its values are anybody's objects, and may raise anything
        arrived = decode(encode(info, lossy=True))
        _check_depth(arrived, _INFO_DEPTH)
        return arrived
    if len(info) > _INFO_KEYS:
        return {}
    found: dict[Any, Any] = {}
    for key, value in info.items():
        if len(info) > 1:
            found |= portable({key: value}, depth)
        else:
            inner = isinstance(value, dict) and depth < 1
            key = _utf8(key) if isinstance(key, str) else _described(key)
            found[key] = portable(value, depth + 1) if inner else _described(value)
    return found


def _is_tidy(info: dict[Any, Any], depth: int = 0) -> bool:
    """Whether it is sure to arrive: a few small dicts of numbers. This is quicker than trying."""
    return len(info) <= 100 and all(
        type(key) is str
        and key.isascii()
        and (
            type(value) in _SIMPLE
            or (type(value) is np.ndarray and value.dtype.kind in "biuf" and value.size <= 2000)
            or (isinstance(value, dict) and not depth and _is_tidy(value, 1))
        )
        for key, value in info.items()
    )


def _described(value: Any) -> str:
    try:
        return _utf8(
            (reprlib.repr if isinstance(value, dict | list | tuple) else repr)(value)[:200]
        )
    except Exception:
        return f"<{type(value).__name__}>"


def _utf8(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def result(value: Any) -> bytes:
    return RESULT + encode(value, lossy=True)


def failure(error: EnvfarmError) -> bytes:
    tag = FAULT if isinstance(error, SimulatorFault) else ERROR
    return tag + encode([error.code, _utf8(str(error))])


def unwrap(reply: bytes) -> Any:
    """A reply's value, or its error raised."""
    match reply[:1], decode(reply[1:]):
        case (tag, value) if tag == RESULT:
            return value
        case (_, [str(code), str(message)]):
            raise from_code(code, message)
    raise WireError("A reply is malformed.")


def _plain(value: Any, lossy: bool) -> Any:
    if isinstance(value, np.ndarray | np.generic) and _DTYPE.fullmatch(value.dtype.str.encode()):
        dtype = value.dtype.str.encode()
        header = struct.pack(f"<8sB{value.ndim}Q", dtype, value.ndim, *value.shape)
        code = _ARRAY if isinstance(value, np.ndarray) else _SCALAR
        return msgpack.ExtType(code, header + value.tobytes())
    if isinstance(value, np.ndarray) and value.dtype == object and value.ndim:
        return list(value)
    if isinstance(value, tuple):
        return [_TUPLE_MARK, *value]
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, enum.Enum) and type(value.value) in (int, float, str):
        return value.value
    if type(value) is int:  # past 64 bits
        size = value.bit_length() // 8 + 1
        return msgpack.ExtType(_BIG_INT, value.to_bytes(size, "little", signed=True))
    kind: Any
    for kind in (list, str, int, float):
        if isinstance(value, kind):
            return kind(value)
    array_like = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    if array_like and not isinstance(value, np.ndarray | np.generic):
        return _plain(to_array(value), lossy)
    if lossy:
        return _described(value)
    raise TypeError(f"a {type(value).__name__} is not data")


def _extension(code: int, data: bytes) -> Any:
    if code == _TUPLE:
        return _TUPLE_MARK
    if code == _BIG_INT:
        return int.from_bytes(data, "little", signed=True)
    name, ndim = struct.unpack_from("<8sB", data)
    name = name.rstrip(b"\0")
    if code not in (_ARRAY, _SCALAR) or not _DTYPE.fullmatch(name):
        raise ValueError("unknown type")
    shape = struct.unpack_from(f"<{ndim}Q", data, 9)
    array = np.frombuffer(data, np.dtype(name.decode()), offset=9 + 8 * ndim)
    if array.size != math.prod(shape):
        raise ValueError("an array's size does not match its shape")
    if array.dtype.kind == "U":  # NumPy does not check, and fails on whoever reads it
        points = array.view(array.dtype.byteorder + "u4")
        if points.max(initial=0) > sys.maxunicode:
            raise ValueError("an array's text is not Unicode")
    array = array.reshape(shape).copy()  # writable and aligned, as a local env's arrays are
    return array if code == _ARRAY else array[()]
