"""Snapshots, the ensemble that they join, and the validation that keeps the best agent."""

import math
from collections.abc import Callable
from typing import Any

from competitor.policy.ace import Ensemble
from competitor.policy.agent import Agent
from competitor.training.crew import Done, Job
from competitor.training.run import Run
from competitor.training.trial import Trial, validation_seeds


def _step(snapshot: Ensemble) -> int:
    return snapshot.members[0].step


class Validation:
    """One validation at a time: first the new snapshot alone, then the ensemble.

    The ensemble holds the snapshots that validated best, and of equals the newest. One that is not
    validated itself ranks just below the last that was. A snapshot has a member for each head.
    """

    def __init__(self, run: Run, report: Callable[[int, float | None, float | None], None]) -> None:
        self._run = run
        self._settings = run.config.run
        self._report = report  # the step, the actor's score and the ensemble's
        self._joined: dict[Ensemble, float | None] = {}
        self._trial: Trial | None = None
        self._candidate: Ensemble | None = None
        self._alone = False  # this validation leaves the ensemble out
        self._stale = False  # the ensemble has changed since it was scored
        self.validated_at = 0
        self.snapshot_at = 0
        self.actor_score: float | None = None
        self.ensemble_score: float | None = None
        self.best_score = run.agent("best").score if run.default_pick == "best" else None

    @property
    def busy(self) -> bool:
        return self._trial is not None

    def consider(self, step: int, snapshot: Callable[[], Ensemble], last: bool) -> None:
        """Take a snapshot, and start to validate it, if that is due or this step is the `last`."""
        s = self._settings
        due = step // s.validation_steps > self.validated_at // s.validation_steps
        if not self.busy and (due or (last and step > self.validated_at)):
            self._begin(snapshot(), alone=False)
        elif s.snapshot_interval and (
            step // s.snapshot_interval > self.snapshot_at // s.snapshot_interval
        ):
            last_score = self.actor_score
            just_below = None if last_score is None else math.nextafter(last_score, -math.inf)
            self._join(self._keep(snapshot()), just_below)

    def follow_up(self, scout: Ensemble) -> None:
        """Validate a snapshot that has met the target once, unless a newer one has been."""
        if not self.busy and _step(scout) > self.validated_at:
            self._begin(scout, alone=True)

    def next_job(self) -> Job | None:
        return self._trial.next_job() if self._trial else None

    def record(self, done: Done) -> None:
        if self._trial:
            self._trial.record(done)
            self._advance()

    def _begin(self, snapshot: Ensemble, alone: bool) -> None:
        self._candidate, self._alone = self._keep(snapshot), alone
        self._try(snapshot)

    def _try(self, policy: Ensemble) -> None:
        self._trial = Trial(policy, validation_seeds(self._settings.validate_episodes))
        self._advance()

    def _advance(self) -> None:
        trial, candidate = self._trial, self._candidate
        if not (trial and candidate and trial.over):
            return
        score = trial.score
        if score is not None and (self.best_score is None or score >= self.best_score):
            self._save("best", trial.policy, score)
            self.best_score = score
        if trial.policy is candidate:
            self.actor_score = score
            self._save(_step(candidate), candidate, score)
            self._join(candidate, score)
            if len(self._joined) == 1:
                [self.ensemble_score], self._stale = self._joined.values(), False
            elif self._stale and not (self._alone or self._settings.is_met_by(score)):
                self._stale = False
                self._try(self._ensemble())
                return
            ensemble_score = None if self._stale else self.ensemble_score
        else:
            ensemble_score = self.ensemble_score = score
            if not self._stale:
                self._save("ensemble", trial.policy, score)
        self._trial = None
        self.validated_at = _step(candidate)
        self._report(self.validated_at, self.actor_score, ensemble_score)

    def _keep(self, snapshot: Ensemble) -> Ensemble:
        self.snapshot_at = max(self.snapshot_at, _step(snapshot))
        for pick in (_step(snapshot), "latest"):
            self._save(pick, snapshot)
        return snapshot

    def _join(self, snapshot: Ensemble, score: float | None) -> None:
        scores = {old: s for old, s in self._joined.items() if _step(old) != _step(snapshot)}
        scores[snapshot] = score

        def merit(one: Ensemble) -> tuple[float, int]:
            return -math.inf if (known := scores[one]) is None else known, _step(one)

        s = self._settings
        room = s.ace and max(s.ace // s.heads, 1)
        best = sorted(scores, key=merit, reverse=True)[:room]
        if snapshot in best:
            self._joined = {one: scores[one] for one in sorted(best, key=_step)}
            self._stale = True
            self._save("ensemble", self._ensemble())

    def _ensemble(self) -> Ensemble:
        members = [member for snapshot in self._joined for member in snapshot.members]
        return Ensemble(members, self._settings.vote)

    def _save(self, pick: str | int, policy: Ensemble, score: float | None = None) -> None:
        Agent(self._run.pipeline, policy, self._run.task, score).save(self._run.agent_path(pick))

    def state(self) -> dict[str, Any]:
        return {
            "members": [[_step(snapshot), score] for snapshot, score in self._joined.items()],
            "stale": self._stale or self.busy,
            "validated_at": self.validated_at,
            "snapshot_at": self.snapshot_at,
            "actor_score": self.actor_score,
            "ensemble_score": self.ensemble_score,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Snapshots from after the checkpoint go; the best agent stays, whenever it was found."""
        run = self._run
        self._joined = {
            Agent.read(run.agent_path(step)).policy: score for step, score in state["members"]
        }
        self._stale = state["stale"]
        self.validated_at, self.snapshot_at = state["validated_at"], state["snapshot_at"]
        self.actor_score, self.ensemble_score = state["actor_score"], state["ensemble_score"]
        for step in run.snapshots:
            if step > self.snapshot_at:
                run.agent_path(step).unlink()
        if self._joined:
            self._save("ensemble", self._ensemble(), None if self._stale else self.ensemble_score)
