"""What the user sees of a run: a bar on a terminal, and plain lines anywhere else."""

import sys
import time
from contextlib import suppress

from tqdm import tqdm

from competitor.figures import short

LINE_SECONDS = 10.0


class Progress:
    """A terminal that has closed, or a pipe that nobody reads, never stops the run."""

    def __init__(self, steps: int, total: int, quiet: bool = False) -> None:
        self._total = total
        self._quiet = quiet
        self._last = time.monotonic(), steps
        self._bar = None
        if not quiet and sys.stdout.isatty():
            self._bar = tqdm(
                total=total,
                initial=steps,
                file=sys.stdout,
                unit=" steps",
                dynamic_ncols=True,
                smoothing=0.02,
                bar_format="{percentage:3.0f}%|{bar}| {n}/{total}, {desc}, {rate_fmt}, "
                "{remaining} left",
                desc=_recent(None),
            )

    def show(self, steps: int, recent_return: float | None) -> None:
        then, steps_then = self._last
        if self._bar is not None:
            with suppress(OSError):
                self._bar.set_description_str(_recent(recent_return), refresh=False)
                self._bar.update(steps - self._bar.n)
        elif time.monotonic() - then >= LINE_SECONDS and steps > steps_then:
            self._last = time.monotonic(), steps
            speed = (steps - steps_then) / (time.monotonic() - then)
            left = tqdm.format_interval((self._total - steps) / speed)
            self.say(
                f"step {steps}/{self._total}: {_recent(recent_return)}, "
                f"{speed:.1f} steps/s, {left} left"
            )

    def say(self, text: str) -> None:
        if not self._quiet:
            with suppress(OSError):
                tqdm.write(text, sys.stdout)
                sys.stdout.flush()

    def warn(self, text: str) -> None:
        """Said even when quiet."""
        with suppress(OSError):
            tqdm.write(text, sys.stderr if self._quiet else sys.stdout)

    def close(self) -> None:
        if self._bar is not None:
            with suppress(OSError):
                self._bar.close()


def _recent(value: float | None) -> str:
    return "return -" if value is None else f"return {short(value)}"
