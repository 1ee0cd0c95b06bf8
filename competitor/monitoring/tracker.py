"""Logs a run's curves to Weights & Biases or MLflow, through a courier in a process of its own.

Whatever the tracker's library does there, the run neither waits for it nor ends with it.
"""

import queue
import select
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from competitor.errors import CompetitorError
from competitor.monitoring.events import Turn
from competitor.monitoring.scalars import Scalars
from competitor.runs.run import Run
from envfarm import children
from envfarm.commandline import printable
from envfarm.net import wire

MOST_WAITING = 50_000  # steps' points; later ones are dropped while that many wait
BATCH = 500
PARTING_SECONDS = 30.0  # for the last points
_PACKAGES = {"wandb": "wandb", "mlflow": "mlflow-skinny sqlalchemy alembic"}


def require(name: str) -> None:
    if not find_spec(name):
        raise CompetitorError(f"--track {name} needs a package: pip install {_PACKAGES[name]}")


class Tracker(Scalars):
    def __init__(self, name: str, run: Run, say: Callable[[str], None]) -> None:
        status = run.status()
        super().__init__(status["steps"], status["updates"])
        self._name, self._say = name, say
        self._troubled = self._told = self._ended = False
        self._points: queue.Queue[Any] = queue.Queue(MOST_WAITING)
        self._closing = threading.Event()
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process, self._channel = children.start("competitor.monitoring.courier", **quiet)
        settings = {"env": run.task.id, "env_args": run.task.own_args} | run.config.values()
        opening = [name, str(run.path), settings]
        threading.Thread(target=self._forward, args=[opening], daemon=True).start()

    def scalars(self, step: int, scalars: dict[str, float]) -> None:
        with suppress(queue.Full):
            self._points.put_nowait([step, time.time(), scalars])

    def on_tick(self, turn: Turn) -> None:
        self._listen(0)

    def close(self) -> None:
        """A tracker that is still down is not waited for."""
        self._closing.set()
        deadline = time.monotonic() + PARTING_SECONDS
        try:
            self._listen(0)
            while not (self._troubled or self._ended):
                if time.monotonic() > deadline:
                    self._complain(f"It did not answer in {PARTING_SECONDS:.0f} seconds")
                self._listen(0.1)
        finally:
            children.kill(self._process)
            self._channel.socket.close()

    def _listen(self, seconds: float) -> None:
        """The courier tells of trouble, says nothing once that is over, and ends with None."""
        while not self._ended and children.ready({self._channel: select.POLLIN}, seconds):
            try:
                word = wire.decode(self._channel.receive())
                self._ended, self._troubled = word is None, False
            except EOFError:
                self._ended, word = True, "Its process ended"
            if word:
                self._complain(word)

    def _complain(self, cause: str) -> None:
        self._troubled = True
        if not self._told:
            self._told = True
            self._say(
                f"Could not log to {self._name}. {printable(cause).rstrip('. ')}. The run does "
                "not depend on it, and TensorBoard has every curve."
            )

    def _forward(self, opening: list[Any]) -> None:
        with suppress(EOFError, OSError):
            self._channel.send(wire.encode(opening, lossy=True))
            while not (self._closing.wait(self._points.empty()) and self._points.empty()):
                count = min(self._points.qsize(), BATCH)
                self._channel.send(wire.encode([self._points.get() for _ in range(count)]))
            self._channel.send(wire.encode(None))
