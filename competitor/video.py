"""Writes MP4 and GIF files from rendered frames. No display is needed."""

import math
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import imageio_ffmpeg

from competitor import storage
from competitor.errors import CompetitorError
from envfarm.envs.arrays import NoPicture, picture

_PALETTE = "split[a][b];[a]palettegen=64[p];[b][p]paletteuse=dither=none"
_FILTERS = {".mp4": "format=yuv420p", ".gif": _PALETTE}
_OPTIONS = {".mp4": ["-crf", "15", "-f", "mp4"], ".gif": ["-f", "gif"]}
_MOST_PICTURES_A_SECOND = {".mp4": 30, ".gif": 20}
_FINISH_SECONDS = 600


class Video:
    """The file appears, whole, when the `with` block ends without an error, or by a signal.

    Until then it has no name, so a kill leaves nothing. It has the first frame's size, or `size`
    as (width, height); the sides of an MP4 are rounded up to even numbers.
    """

    def __init__(self, path: Path, size: tuple[int, int] | None = None) -> None:
        self._suffix = path.suffix.lower()
        if self._suffix not in _FILTERS:
            raise CompetitorError(f"Cannot write {path}: end its name in .mp4 or .gif.")
        if path.is_dir():
            raise CompetitorError(f"Cannot write {path}: it is a folder. Name a file.")
        self._path, self._size = path, size
        self._ffmpeg: subprocess.Popen[bytes] | None = None
        self._held = ExitStack()
        self._frames = 0

    def frame(self, render: Callable[[], Any], rate: float) -> None:
        """Call for each of `rate` frames a second. It renders only those that the file shows."""
        every = math.ceil(rate / _MOST_PICTURES_A_SECOND[self._suffix])
        self._frames += 1
        if (self._frames - 1) % every:
            return
        try:
            drawn = picture(render())
        except NoPicture as error:
            raise CompetitorError(
                f"The env drew no picture: {error}. For a video, it must return an array of "
                "[height, width, 3] in the mode `rgb_array`."
            ) from None
        if self._ffmpeg is None:
            self._shape = (*map(self._even, drawn.shape[:2]), 3)
            self._ffmpeg = self._start(rate / every)
        assert self._ffmpeg.stdin
        try:
            self._ffmpeg.stdin.write(picture(drawn, self._shape).data)
        except BrokenPipeError:
            raise self._failure() from None

    def _even(self, side: int) -> int:
        return side + side % 2 * (self._suffix == ".mp4")

    def _start(self, rate: float) -> "subprocess.Popen[bytes]":
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._film, self._log = (
                self._held.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
                for folder in (self._path.parent, None)
            )
        except OSError as error:
            raise CompetitorError(f"Cannot write {self._path}: {error.strerror}.") from None
        filters = _FILTERS[self._suffix]
        if self._size:  # with black bars, if the env's proportions are others
            size = ":".join(str(self._even(side)) for side in self._size)
            fit = f"scale={size}:force_original_aspect_ratio=decrease,format=rgb24"
            filters = f"{fit},pad={size}:-1:-1,{filters}"
        height, width, _ = self._shape
        command = [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-v", "error", "-f", "rawvideo"]
        command += ["-pix_fmt", "rgb24", "-s", f"{width}x{height}", "-r", f"{rate:f}", "-i", "-"]
        command += ["-vf", filters, *_OPTIONS[self._suffix], f"/dev/fd/{self._film.fileno()}"]
        ffmpeg = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stderr=self._log,
            pass_fds=[self._film.fileno()],
            process_group=0,  # so that Ctrl-C reaches only us
        )
        self._held.callback(ffmpeg.wait)
        self._held.callback(ffmpeg.kill)
        return ffmpeg

    def _failure(self) -> CompetitorError:
        self._log.seek(0)
        said = " ".join(self._log.read(500).decode(errors="replace").split())
        return CompetitorError(f"ffmpeg could not write {self._path}. {said or 'It was stopped.'}")

    def __enter__(self) -> Self:
        for number in (signal.SIGTERM, signal.SIGHUP):
            unclaimed = signal.getsignal(number) == signal.SIG_DFL
            if unclaimed and threading.current_thread() is threading.main_thread():
                signal.signal(number, lambda number, _: sys.exit(128 + number))
                self._held.callback(signal.signal, number, signal.SIG_DFL)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._held:
            if not (self._ffmpeg and self._ffmpeg.stdin):
                return
            with suppress(BrokenPipeError):
                self._ffmpeg.stdin.close()
            if kind not in (None, KeyboardInterrupt, SystemExit):
                return
            with suppress(subprocess.TimeoutExpired):
                self._ffmpeg.wait(_FINISH_SECONDS)
            if self._ffmpeg.returncode == 0:
                self._film.seek(0)
                storage.replace(self._path, self._film.read())
            elif kind is None:
                raise self._failure()
