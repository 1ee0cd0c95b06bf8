"""One stretch of one run's training, and the process that runs such errands for a pool."""

import os
import signal
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from competitor.config.request import Request
from competitor.errors import CompetitorError, Diverged, RunError
from competitor.monitoring.events import Validation
from competitor.runs.run import Run
from competitor.settings import number
from competitor.workers.leases import NoSlot
from envfarm import children
from envfarm.errors import EnvfarmError, FarmUnreachable
from envfarm.net import wire

# Whose fault a failure is: the learner's, the run's settings' or env's, or that of neither.
DIVERGED, OWN, OUTSIDE = "diverged", "own", "outside"


class Errand(NamedTuple):
    path: str
    options: dict[str, Any]  # as `train` takes them
    pause: float = 1.0  # at the first validation after this share of the steps

    @property
    def begun(self) -> bool:
        return os.path.exists(os.path.join(self.path, "run.json"))

    def keywords(self) -> dict[str, Any]:
        if not self.begun:
            return self.options | {"out": self.path}
        options = {n: v for n, v in self.options.items() if n not in ("init_from", "init_memory")}
        if self._steps() == Run(self.path).config.run.steps:
            options.pop("steps", None)  # or it would lift a target that has been met
        return options | {"resume": self.path}

    def is_done(self) -> bool:
        if not self.begun:
            return False
        status = (run := Run(self.path)).status()
        steps = self._steps() or run.config.run.steps
        if status["state"] == "finished":
            asked = {n: v for n, v in self.options.items() if n == "target_reward"}
            met = replace(run.config.run, **asked).is_met_by(status.get("best_score"))
            return steps <= run.config.run.steps and (met or status["steps"] >= steps)
        return (
            status.get("best_score") is not None and self.pause * steps <= status["steps"] < steps
        )

    def _steps(self) -> int | None:
        steps = self.options.get("steps")
        return None if steps is None else number("--steps", steps, int)


class Failure(NamedTuple):
    blame: str
    text: str


class _Pause:
    def __init__(self, errand: Errand) -> None:
        self._errand = errand

    def on_validation(self, validation: Validation) -> bool:
        steps = Run(self._errand.path).config.run.steps
        return not self._errand.pause * steps <= validation.step < steps


def request_of(errand: Errand) -> Request:
    return Request.of(errand.keywords(), {}, {})


def carry_out(errand: Errand, workers: int | None) -> Failure | None:
    """A new run takes `workers`, unless it names its own."""
    from competitor.training.launch import train

    try:
        share: dict[str, Any] = {"workers": workers} if workers and not errand.begun else {}
        train(callbacks=[_Pause(errand)], quiet=True, **share | errand.keywords())
    except Diverged as error:
        return Failure(DIVERGED, str(error))
    except (RunError, FarmUnreachable, NoSlot, OSError) as error:
        return Failure(OUTSIDE, str(error))
    except (CompetitorError, EnvfarmError) as error:
        return Failure(OWN, str(error))
    return None


def _serve(channel: children.Channel) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # once a run has saved itself
    while True:
        fields, workers, cores = wire.decode(channel.receive())
        os.sched_setaffinity(0, cores)  # which its farm inherits, and sizes itself by
        failure = carry_out(Errand(*fields), workers)
        channel.send(wire.encode(list(failure or ())))


if __name__ == "__main__":
    with suppress(EOFError, KeyboardInterrupt):
        _serve(children.adopt())
