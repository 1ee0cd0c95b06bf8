"""Writes MP4 and GIF files from rendered frames. No display is needed."""

import math
import os
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, Self

import imageio_ffmpeg
import numpy as np

from competitor.errors import CompetitorError

_FORMATS: dict[str, dict[str, Any]] = {
    ".mp4": {"macro_block_size": 2, "quality": 7},
    ".gif": {
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "macro_block_size": 1,
        "quality": None,
        "output_params": ["-vf", "split[a][b];[a]palettegen=64[p];[b][p]paletteuse=dither=none"],
    },
}
_MOST_PICTURES_A_SECOND = {".mp4": 30, ".gif": 20}


class Video:
    """The file appears, whole, when the `with` block ends without an error or by Ctrl-C."""

    def __init__(self, path: Path) -> None:
        self._suffix = path.suffix.lower()
        if self._suffix not in _FORMATS:
            raise CompetitorError(f"Cannot write {path}: end its name in .mp4 or .gif.")
        if path.is_dir():
            raise CompetitorError(f"Cannot write {path}: it is a folder. Name a file.")
        self._path = path
        self._partial = path.absolute().with_name(f".{os.getpid()}.partial{self._suffix}")
        self._writer: Generator[None, Any, None] | None = None
        self._frames = 0

    def frame(self, render: Callable[[], Any], rate: float) -> None:
        """Call for each of `rate` frames a second. It renders only those that the file shows."""
        every = math.ceil(rate / _MOST_PICTURES_A_SECOND[self._suffix])
        self._frames += 1
        if (self._frames - 1) % every:
            return
        picture = np.asarray(render())
        if picture.ndim != 3 or picture.shape[2] not in (3, 4):
            raise CompetitorError(
                "The env drew no picture. For a video, its `render` must return an array of "
                "[height, width, 3] in the mode `rgb_array`."
            )
        if self._writer is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._partial.touch()  # fails more clearly than ffmpeg does
            self._writer = imageio_ffmpeg.write_frames(
                str(self._partial),
                picture.shape[1::-1],
                fps=rate / every,
                ffmpeg_log_level="error",
                ffmpeg_timeout=600,
                **_FORMATS[self._suffix],
            )
            self._writer.send(None)
        self._writer.send(np.ascontiguousarray(picture[..., :3], np.uint8))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if self._writer:
                self._writer.close()
                if kind in (None, KeyboardInterrupt):
                    if not self._partial.stat().st_size:
                        raise CompetitorError(f"ffmpeg could not write {self._path}.")
                    os.replace(self._partial, self._path)
        finally:
            self._partial.unlink(missing_ok=True)
