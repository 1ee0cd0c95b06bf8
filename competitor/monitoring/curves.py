"""A run's curves, for TensorBoard. Every one is drawn against steps."""

import statistics
import tempfile
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

EVERY_STEPS = 250
EVERY_SECONDS = 30.0  # for simulators so slow that the steps would take longer
FLUSH_SECONDS = 10.0
RECENT_EPISODES = 20


class Metrics:
    """Writes on the caller's thread. `SummaryWriter`'s own would die of a full disk, unseen."""

    def __init__(self, folder: Path, steps: int, updates: int) -> None:
        folder.mkdir(exist_ok=True)
        # TensorBoard reads files in the order of their names, which hold only whole seconds.
        self._writer = EventsWriter(str(folder.absolute() / "events"), f".{time.time_ns()}")
        self._flushed = time.monotonic()
        # It then drops what an earlier process logged after the checkpoint that we start from.
        self._write(steps + 1, session_log=SessionLog(status=SessionLog.START))
        self._last = time.monotonic(), steps, updates
        self._returns: deque[float] = deque(maxlen=RECENT_EPISODES)

    @property
    def recent_return(self) -> float | None:
        return statistics.fmean(self._returns) if self._returns else None

    def episode(self, step: int, real_return: float) -> None:
        self._returns.append(real_return)
        self.scalars(step, {"train/train_reward": real_return})

    def validation(self, step: int, actor: float | None, ensemble: float | None) -> None:
        self.scalars(step, {"validate/reward": actor, "validate/ACE_reward": ensemble})

    def learning(self, step: int, updates: int, values: dict[str, float], now: bool) -> None:
        """Log the learner's `values` and the throughput, if it is time to, or `now`."""
        then, step_then, updates_then = self._last
        seconds = time.monotonic() - then
        if step > step_then and (now or step - step_then >= EVERY_STEPS or seconds > EVERY_SECONDS):
            self._last = time.monotonic(), step, updates
            scalars = {f"train/{name}": value for name, value in values.items()}
            scalars["throughput/steps_per_second"] = (step - step_then) / seconds
            scalars["throughput/updates_per_second"] = (updates - updates_then) / seconds
            self.scalars(step, scalars)
        if time.monotonic() - self._flushed > FLUSH_SECONDS:
            self.flush()

    def scalars(self, step: int, scalars: dict[str, Any]) -> None:
        known = [Summary.Value(tag=t, simple_value=v) for t, v in scalars.items() if v is not None]
        self._write(step, summary=Summary(value=known))

    def film(self, step: int, pictures: list[np.ndarray], rate: float) -> None:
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

    def flush(self) -> None:
        self._writer.flush()
        self._flushed = time.monotonic()

    def close(self) -> None:
        with suppress(OSError):  # a save has flushed it, or has failed and will say why
            self._writer.close()
