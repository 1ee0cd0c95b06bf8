"""A run's curves, for TensorBoard."""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from competitor.errors import CompetitorError
from competitor.monitoring.events import Turn, Validation
from competitor.monitoring.scalars import Scalars

FLUSH_SECONDS = 10.0


class Curves(Scalars):
    """Writes on the caller's thread. `SummaryWriter`'s own would die of a full disk, unseen."""

    def __init__(
        self, folder: Path, steps: int, updates: int, say: Callable[[int, str], None]
    ) -> None:
        super().__init__(steps, updates)
        folder.mkdir(exist_ok=True)
        # TensorBoard reads files in the order of their names, which hold only whole seconds.
        self._writer = EventsWriter(str(folder.absolute() / "events"), f".{time.time_ns()}")
        self._flushed = time.monotonic()
        # It then drops what an earlier process logged after the checkpoint that we start from.
        self._write(steps + 1, session_log=SessionLog(status=SessionLog.START))
        self._say: Callable[[int, str], None] | None = say  # until a film has failed

    def on_validation(self, v: Validation) -> None:
        super().on_validation(v)
        try:
            if v.film and isinstance(v.film["film"], str):
                raise CompetitorError(v.film["film"])
            if v.film:
                self._film(v.step, v.film["film"], v.film["film_rate"])
        except (CompetitorError, OSError, RuntimeError) as error:
            if self._say:
                self._say(v.step, f"the validation could not be filmed. {error}")
            self._say = None

    def on_turn(self, turn: Turn) -> None:
        super().on_turn(turn)
        if time.monotonic() - self._flushed > FLUSH_SECONDS:
            self._flush()

    def on_save(self, turn: Turn) -> None:
        super().on_save(turn)
        self._flush()

    def scalars(self, step: int, scalars: dict[str, float]) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._write(step, summary=Summary(value=values))

    def _film(self, step: int, pictures: list[np.ndarray], rate: float) -> None:
        """As a GIF among the images, which is how TensorBoard shows films."""
        from competitor.video import Video  # ffmpeg, which other runs do without

        with tempfile.TemporaryDirectory() as folder:
            with Video(gif := Path(folder, "film.gif")) as video:
                for picture in pictures:
                    video.frame(picture.view, rate)
            height, width, colours = pictures[0].shape
            image = Summary.Image(
                height=height,
                width=width,
                colorspace=colours,
                encoded_image_string=gif.read_bytes(),
            )
        self._write(step, summary=Summary(value=[Summary.Value(tag="validate/film", image=image)]))

    def _write(self, step: int, **content: Any) -> None:
        self._writer.write_event(Event(wall_time=time.time(), step=step, **content))

    def _flush(self) -> None:
        self._writer.flush()
        self._flushed = time.monotonic()

    def on_close(self, turn: Turn | None) -> None:
        with suppress(OSError):  # a save has flushed it, or has failed and will say why
            self._writer.close()
