"""Milestones: the scores that a learner must reach in time, or else start afresh."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from competitor.errors import SettingsError
from competitor.settings import number, shown, texts

LAST_CHANCE = 0.5  # of the run's steps, after which it makes the best of the learner that it has
# A learner below `stuck_below` has stalled if its best score has not risen by this share of that,
# in this many steps. Each further attempt gets twice as long, since the task may just be slow.
LEAST_GAIN, PATIENCE = 0.15, 45_000
USUAL_RATIO = 0.5  # updates for a step; a learner that may make fewer gets as many more steps


class Milestone(NamedTuple):
    score: float
    steps: int


def _parse(name: str, text: str) -> Milestone:
    score, at, steps = text.partition("@")
    if not at:
        raise SettingsError(f"{name} takes SCORE@STEPS, such as 10@50000, not {shown(text)}.")
    return Milestone(
        number(f"The score of {name}", score.strip(), float),
        number(f"The steps of {name}", steps.strip(), int, 1),
    )


def read(name: str, value: Any) -> tuple[str, ...]:
    found = tuple(text for text in texts(name, value) if text.lower() != "none")
    for text in found:
        _parse(name, text)
    return found


@dataclass
class Attempt:
    """One start of the learner. A checkpoint holds it."""

    number: int = 0
    began: int = 0  # the step of the snapshot that failed the one before
    warming: int = 0  # and the step, a little later, at which its own warm-up began
    judged: int = 0  # its own steps at the last validation, so that each milestone is judged once
    best: float | None = None
    failed: str = ""  # why, once it has
    mark: float | None = None  # its best score when that last rose enough to count
    marked: int = 0  # and its own steps then

    def judge(self, milestones: Sequence[str], step: int, score: float | None, total: int) -> None:
        """By a validation of the snapshot of that `step`, in a run of `total` steps."""
        self.best = max((s for s in (self.best, score) if s is not None), default=None)
        if self.best is None:
            return
        for wanted, steps in (
            _parse("", text) for text in milestones if step <= LAST_CHANCE * total
        ):
            if self.judged < steps <= step - self.began and self.best < wanted:
                self.failed = f"no validation reached {wanted:g} within {steps} steps"
        self.judged = step - self.began

    def watch(self, floor: float | None, total: int, ratio: float = USUAL_RATIO) -> None:
        """After `judge`: whether it has stalled below the `floor`, at this least `ratio`."""
        if floor is None or self.best is None or self.best >= floor:
            return
        if self.mark is None or self.best - self.mark >= LEAST_GAIN * abs(floor):
            self.mark, self.marked = self.best, self.judged
        early = self.began + self.judged <= LAST_CHANCE * total
        waited = (self.judged - self.marked) * min(ratio / USUAL_RATIO, 1)
        if early and waited >= PATIENCE * 2**self.number:
            self.failed = f"it has stalled at {self.best:.4g}, with --stuck-below {floor:g}"
