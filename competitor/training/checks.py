"""`--check`: now and then the best agent also plays under other arguments, such as another engine.

That may take minutes, so it happens in a process of its own, and only the run's end waits for it.
"""

import select
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from competitor.config.request import env_args_of
from competitor.errors import CompetitorError
from competitor.evaluation.scoring import evaluate
from competitor.figures import short
from competitor.monitoring.events import Turn
from competitor.runs import tables
from competitor.runs.run import Run
from competitor.tagged import tagged, untagged
from envfarm import children
from envfarm.commandline import printable
from envfarm.errors import EnvfarmError
from envfarm.net import wire

FIRST_SEED = 1_500_000  # beside those of validation


class Checks:
    """A listener. One check at a time, each of the best agent, if that has changed."""

    def __init__(self, run: Run, say: Callable[[str], None]) -> None:
        self._run, self._say, self._s = run, say, run.config.run
        rows = tables.read(run.path / tables.CHECKS)
        self._table = tables.Table(run, tables.CHECKS, max((r["check"] for r in rows), default=0))
        self._process, self._channel = children.start(__name__)
        self._checked: float | None = None  # the best agent's score, when it last was
        self._best: float | None = None
        self._due = self._step = 0
        self._busy = self._failed = False

    def on_tick(self, turn: Turn) -> None:
        self._step, self._best = turn.step, turn.best
        self._listen(0, turn)
        if turn.step >= self._due:
            self._begin()

    on_close = on_tick

    def finish(self, go_on: Callable[[], bool]) -> None:
        """Check the run's last best agent, for as long as `go_on`."""
        self._begin()
        if self._busy:
            self._say("Waiting for the last check. Ctrl-C skips it.")
        while self._busy and go_on():
            self._listen(0.2)
            self._begin()

    def _begin(self) -> None:
        if not (self._busy or self._failed) and self._best not in (None, self._checked):
            self._busy, self._checked = True, self._best
            self._due = self._step + self._s.check_interval
            args = tagged(env_args_of(list(self._s.check)))
            with suppress(EOFError):  # which `_listen` finds
                self._channel.send(wire.encode([str(self._run.path), args, self._s.check_episodes]))

    def _listen(self, seconds: float, turn: Turn | None = None) -> None:
        if not (self._busy and children.ready({self._channel: select.POLLIN}, seconds)):
            return
        self._busy, found = False, "Its process ended."
        with suppress(EOFError):
            found = wire.decode(self._channel.receive())
        if isinstance(found, str):
            self._failed = True
            return self._say(f"The check failed, and the run goes on without. {printable(found)}")
        self._table.add(found)
        self._table.flush()
        if turn:
            turn.log("check/gap", found["there"] - found["here"])
        self._say(
            f"check of step {found['steps']}: {short(found['there'])} with "
            f"{printable(' '.join(self._s.check))}, and {short(found['here'])} without."
        )

    def close(self) -> None:
        children.kill(self._process)
        self._channel.socket.close()


def _check(path: str, args: dict[str, Any], episodes: int) -> dict[str, Any] | str:
    """Of the best agent's newest snapshot, which stays whatever the run finds meanwhile."""
    try:
        steps = [member.step for member in Run(path).agent("best").policy.members]
        here, there = (
            evaluate(
                path, pick=max(steps), episodes=episodes, seed=FIRST_SEED, env_args=own, workers=1
            )["mean"]
            for own in (None, untagged(args))
        )
    except (CompetitorError, EnvfarmError) as error:
        return str(error)
    return {"steps": max(steps), "here": here, "there": there}


if __name__ == "__main__":
    with suppress(EOFError, KeyboardInterrupt):
        channel = children.adopt()
        while True:
            channel.send(wire.encode(_check(*wire.decode(channel.receive()))))
