"""Snapshots, the ensemble that they join, and the validation that keeps the best agent."""

import math
from collections.abc import Callable
from typing import Any

from competitor.policy.ace import Ensemble, Member
from competitor.policy.agent import Agent
from competitor.training.crew import Done, Job
from competitor.training.run import Run
from competitor.training.trial import Trial

FIRST_SEED = 1_000_000  # every validation plays the same episodes, so that scores compare


class Validation:
    """One validation at a time: first the new snapshot alone, then the ensemble.

    The ensemble holds the `ace` snapshots that validated best, and of equals the newest. One that
    is not validated itself is ranked by the last score before it.
    """

    def __init__(self, run: Run, report: Callable[[int, float | None, float | None], None]) -> None:
        self._run = run
        self._settings = run.config.run
        self._report = report  # the step, the actor's score and the ensemble's
        self._members: dict[Member, float | None] = {}
        self._trial: Trial | None = None
        self._candidate: Member | None = None
        self._stale = False  # the ensemble has changed since it was scored
        self.validated_at = 0
        self.snapshot_at = 0
        self.actor_score: float | None = None
        self.ensemble_score: float | None = None
        self.best_score = run.agent("best").score if run.default_pick == "best" else None

    @property
    def busy(self) -> bool:
        return self._trial is not None

    def consider(self, step: int, snapshot: Callable[[], Member], last: bool) -> None:
        """Take a snapshot, and start to validate it, if that is due or this step is the `last`."""
        s = self._settings
        due = step // s.validate_interval > self.validated_at // s.validate_interval
        if not self.busy and (due or (last and step > self.validated_at)):
            self._candidate = self._keep(snapshot())
            self._trial = self._new_trial([self._candidate])
            self._advance()
        elif s.snapshot_interval and (
            step // s.snapshot_interval > self.snapshot_at // s.snapshot_interval
        ):
            self._join(self._keep(snapshot()), self.actor_score)

    def next_job(self) -> Job | None:
        return self._trial.next_job() if self._trial else None

    def record(self, done: Done) -> None:
        if self._trial:
            self._trial.record(done)
            self._advance()

    def _advance(self) -> None:
        trial, candidate = self._trial, self._candidate
        if not (trial and candidate and trial.over):
            return
        score = trial.mean
        if score is not None and (self.best_score is None or score >= self.best_score):
            self._save("best", trial.policy, score)
            self.best_score = score
        if trial.policy.members == (candidate,):
            self.actor_score = score
            self._save(candidate.step, trial.policy, score)
            self._join(candidate, score)
            if self._stale and len(self._members) > 1:
                self._stale = False
                self._trial = self._new_trial(list(self._members))
                self._advance()
                return
            if len(self._members) == 1:
                [self.ensemble_score] = self._members.values()
        else:
            self.ensemble_score = score
            if not self._stale:
                self._save("ensemble", trial.policy, score)
        self._trial = None
        self.validated_at = candidate.step
        self._report(candidate.step, self.actor_score, self.ensemble_score)

    def _new_trial(self, members: list[Member]) -> Trial:
        seeds = range(FIRST_SEED, FIRST_SEED + self._settings.validate_episodes)
        return Trial(Ensemble(members), seeds)

    def _keep(self, member: Member) -> Member:
        self.snapshot_at = member.step
        for pick in (member.step, "latest"):
            self._save(pick, Ensemble([member]))
        return member

    def _join(self, member: Member, score: float | None) -> None:
        scores = {m: s for m, s in self._members.items() if m.step != member.step} | {member: score}

        def merit(m: Member) -> tuple[float, int]:
            return -math.inf if (known := scores[m]) is None else known, m.step

        best = sorted(scores, key=merit, reverse=True)[: self._settings.ace]
        if member in best:
            self._members = {m: scores[m] for m in sorted(best, key=lambda m: m.step)}
            self._stale = True
            self._save("ensemble", Ensemble(list(self._members)))

    def _save(self, pick: str | int, policy: Ensemble, score: float | None = None) -> None:
        Agent(self._run.pipeline, policy, self._run.task, score).save(self._run.agent_path(pick))

    def state(self) -> dict[str, Any]:
        return {
            "members": [[member.step, score] for member, score in self._members.items()],
            "stale": self._stale or self.busy,
            "validated_at": self.validated_at,
            "snapshot_at": self.snapshot_at,
            "actor_score": self.actor_score,
            "ensemble_score": self.ensemble_score,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Snapshots from after the checkpoint go; the best agent stays, whenever it was found."""
        run = self._run
        self._members = {
            Agent.read(run.agent_path(step)).policy.members[0]: score
            for step, score in state["members"]
        }
        self._stale = state["stale"]
        self.validated_at, self.snapshot_at = state["validated_at"], state["snapshot_at"]
        self.actor_score, self.ensemble_score = state["actor_score"], state["ensemble_score"]
        for step in run.snapshots:
            if step > self.snapshot_at:
                run.agent_path(step).unlink()
        if self._members:
            score = None if self._stale else self.ensemble_score
            self._save("ensemble", Ensemble(list(self._members)), score)
