"""A run's curves, for TensorBoard. Every one is drawn against steps."""

import statistics
import time
from collections import deque
from pathlib import Path

from tensorboardX import SummaryWriter

EVERY_STEPS = 250
EVERY_SECONDS = 30.0  # for simulators so slow that the steps would take longer
RECENT_EPISODES = 20


class Metrics:
    def __init__(self, folder: Path, steps: int, updates: int) -> None:
        # TensorBoard drops what an earlier process logged after the checkpoint that we start from.
        # It reads files in the order of their names, which by default hold only whole seconds.
        self._writer = SummaryWriter(
            str(folder.absolute()),
            purge_step=steps + 1,
            flush_secs=10,
            filename_suffix=f".{time.time_ns()}",
        )
        self._last = time.monotonic(), steps, updates
        self._returns: deque[float] = deque(maxlen=RECENT_EPISODES)

    @property
    def recent_return(self) -> float | None:
        return statistics.fmean(self._returns) if self._returns else None

    def episode(self, step: int, real_return: float) -> None:
        self._returns.append(real_return)
        self._writer.add_scalar("train/train_reward", real_return, step)

    def validation(self, step: int, actor: float | None, ensemble: float | None) -> None:
        for tag, score in (("reward", actor), ("ACE_reward", ensemble)):
            if score is not None:
                self._writer.add_scalar(f"validate/{tag}", score, step)

    def learning(self, step: int, updates: int, values: dict[str, float], now: bool) -> None:
        """Log the learner's `values` and the throughput, if it is time to, or `now`."""
        then, step_then, updates_then = self._last
        seconds = time.monotonic() - then
        if step > step_then and (now or step - step_then >= EVERY_STEPS or seconds > EVERY_SECONDS):
            self._last = time.monotonic(), step, updates
            scalars = {f"train/{name}": value for name, value in values.items()}
            scalars["throughput/steps_per_second"] = (step - step_then) / seconds
            scalars["throughput/updates_per_second"] = (updates - updates_then) / seconds
            for tag, value in scalars.items():
                self._writer.add_scalar(tag, value, step)

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
