"""Arrays from whatever an env hands over: lists, tensors, and pictures of any usual form."""

from typing import Any

import numpy as np

_CHANNELS = (1, 2, 3, 4)  # grey, grey and alpha, RGB, RGBA
_UNIT_LIMIT = 2.0  # floats up to this are meant for [0, 1], which lighting may overshoot


class NoPicture(ValueError):
    """What `render` gave is not a picture."""


def to_array(value: Any) -> np.ndarray:
    try:
        return np.asarray(value)
    except (TypeError, RuntimeError):  # a tensor with a gradient, on a GPU, or in bfloat16
        if not hasattr(value, "tolist"):
            raise
        return np.asarray(value.tolist())


def numbers(value: Any) -> np.ndarray | None:
    """The value as an array of real numbers, or None if it is anything else."""
    try:
        array = to_array(value)
    except Exception:  # it is anybody's object
        return None
    return array if array.dtype.kind in "biuf" else None


def picture(frame: Any, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """A rendered frame as new bytes, [height, width] or [height, width, channels].

    With `shape`, it is stretched to that size and given those channels.
    """
    pixels = numbers(frame)
    if pixels is not None and pixels.ndim == 4 and pixels.size:
        pixels = pixels[-1]  # of a batch, or of the frames since the last call
    if pixels is not None and pixels.ndim == 3 and pixels.shape[2] not in _CHANNELS:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels is None or not pixels.size or not _is_picture(pixels.shape):
        given = f"a {type(frame).__name__}" if pixels is None else f"the shape {pixels.shape}"
        raise NoPicture(f"`render` gave no picture, but {given}")
    if shape and shape != pixels.shape:
        pixels = _fitted(np.atleast_3d(pixels), shape)
    return _as_bytes(pixels)


def _is_picture(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 or (len(shape) == 3 and shape[2] in _CHANNELS)


def _fitted(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    height, width, channels = (*shape, 1)[:3]
    for axis, size in enumerate((height, width)):
        if size != pixels.shape[axis]:
            pixels = pixels.take(np.arange(size) * pixels.shape[axis] // size, axis)
    if channels != pixels.shape[2]:
        colours = [0, 1, 2, 2] if pixels.shape[2] >= 3 else [0, 0, 0, 0]
        pixels = pixels[..., colours[:channels]]
    return pixels.reshape(shape)


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype.kind == "b":
        pixels = pixels * 255
    elif pixels.dtype.kind == "f":
        pixels = pixels.astype(np.float64)
        finite = np.nan_to_num(pixels, nan=0, posinf=0, neginf=0)
        if finite.max() <= _UNIT_LIMIT:
            pixels = (pixels + 1) * 127.5 if finite.min() < -0.5 else pixels * 255
        pixels = np.nan_to_num(pixels.clip(0, 255)).round()
    elif pixels.dtype == np.uint16 and pixels.max() > 255:
        pixels = pixels >> 8
    elif pixels.dtype != np.uint8:
        pixels = pixels.astype(np.int64).clip(0, 255)
    return pixels.astype(np.uint8, order="C")
