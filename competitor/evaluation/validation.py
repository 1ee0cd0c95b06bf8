"""Snapshots, the ensemble that they join, and the validation that keeps the best agent."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from competitor import storage
from competitor.errors import AgentError
from competitor.evaluation.league import League
from competitor.evaluation.trial import COLLAPSED, POISONED, Rating, Trial, validation_seeds
from competitor.policy.ace import Ensemble
from competitor.rollout.messages import Job
from competitor.runs.agent import Agent
from competitor.runs.run import Run
from competitor.workers.lane import Done

RARER = 4  # times the usual interval, while scouts need validation to be free
APART = 3000  # steps, at least, between snapshots that are validated side by side


class Result(NamedTuple):
    step: int
    trial: Trial  # of the snapshot alone
    ensemble: float | None
    best: float | None  # of all agents so far


def _step(snapshot: Ensemble) -> int:
    return snapshot.members[0].step


class Validation:
    """First the new snapshot alone, then the ensemble.

    Scouts may be validated side by side. Their results come in order, but one that meets the target
    ends those before it.

    The ensemble holds the snapshots that validated best, and of equals the newest. One that is not
    validated itself ranks just below the last that was. A snapshot has a member for each head.
    As in `competitor ensemble`, one that has collapsed is left out, and the run's last ensemble is
    halved for as long as its vote does harm.
    """

    def __init__(
        self, run: Run, report: Callable[[Result], None], league: League | None = None
    ) -> None:
        self.notes: list[str] = []  # on agent files that were found damaged
        self.room = 0  # for further scouts to be validated while it is busy
        self._early: deque[Trial] = deque()  # theirs
        self._run = run
        self._settings = run.current.run
        self._report, self._league = report, league
        self._seeds = validation_seeds(self._settings.validate_episodes)
        self._joined: dict[Ensemble, float | None] = {}
        self._trial: Trial | None = None
        self._own_trial: Trial | None = None  # the candidate's
        self._scores: dict[int, float] = {}  # of the snapshots that are kept
        self._scout: Ensemble | None = None  # one that has met the target, and waits its turn
        self._alone = False  # this validation leaves the ensemble out
        self._last = False  # it is the run's last
        self._error = 0.0  # the standard error of the best snapshot's score
        self._stale = False  # the ensemble has changed since it was scored
        self.validated_at = 0
        self.snapshot_at = 0
        self.actor_score: float | None = None
        self.ensemble_score: float | None = None
        self.best_score: float | None = None

    @property
    def busy(self) -> bool:
        return self._trial is not None

    @property
    def waiting(self) -> bool:
        """Whether it has episodes for the next simulators that are free."""
        return any(trial.waiting for trial in self._trials)

    @property
    def _trials(self) -> list[Trial]:
        return [self._trial, *self._early] if self._trial else []

    def consider(
        self, step: int, snapshot: Callable[[], Ensemble], last: bool, scouted: bool = False
    ) -> None:
        """Take a snapshot, and start to validate it, if that is due or this step is the `last`."""
        s = self._settings
        every = s.validation_steps * (RARER if scouted and not s.validate_interval else 1)
        due = step // every > self.validated_at // every
        if last:
            self._scout = None
        elif self._scout:
            self.follow_up(self._scout)
        if not self.busy and (due or (last and step > self.validated_at)):
            self._begin(snapshot(), last=last)
        elif s.snapshot_interval and (
            step // s.snapshot_interval > self.snapshot_at // s.snapshot_interval
        ):
            last_score = self.actor_score
            just_below = None if last_score is None else math.nextafter(last_score, -math.inf)
            self._join(self._keep(snapshot()), just_below)

    def follow_up(self, scout: Ensemble) -> None:
        """Validate a snapshot that has met the target once, unless a newer one has been.

        Slow simulators may be validating all the time, so it goes before whatever else is due.
        """
        if self._scout and _step(self._scout) > _step(scout):
            scout = self._scout
        self._scout = scout if self.busy else None
        if not self.busy and _step(scout) > self.validated_at:
            self._begin(scout, alone=True)
        elif self._own_trial and len(self._early) < self.room:
            newest = self._early[-1] if self._early else self._own_trial
            if _step(scout) >= _step(newest.policy) + APART:
                self._scout = None
                self._early.append(self._try_alone(scout))

    def begin_with(self, snapshot: Ensemble) -> None:
        """One that the run starts from, which is then its best until another does better."""
        self._begin(snapshot, alone=True)

    def next_job(self) -> Job | None:
        return next((trial.next_job() for trial in self._trials if trial.waiting), None)

    def record(self, done: Done) -> None:
        if trial := next((trial for trial in self._trials if trial.awaits(done.job)), None):
            trial.record(done)
            if trial in self._early and trial.over and self._settings.is_met_by(trial.score):
                self._stale |= self._trial is not self._own_trial  # the ensemble goes unscored
                while self._early.popleft() is not trial:
                    pass
                self._take_up(trial, alone=True)
            self._advance()

    def _begin(self, snapshot: Ensemble, alone: bool = False, last: bool = False) -> None:
        self._take_up(self._try_alone(snapshot), alone, last)

    def _take_up(self, trial: Trial, alone: bool, last: bool = False) -> None:
        self._trial = self._own_trial = trial
        self._alone, self._last = alone, last
        self._advance()

    def _try_alone(self, snapshot: Ensemble) -> Trial:
        discount = self._run.config.learner.discount
        return self._try(self._keep(snapshot), discount, self._settings.film)

    def _try(self, policy: Ensemble, discount: float | None = None, film: bool = False) -> Trial:
        options: dict[str, Any] = {"appraise": discount, "film": film}
        options["score_by"] = self._settings.score_by
        if self._league:
            return self._league.contest(policy, **options)
        return Trial(policy, self._seeds, **options)

    def _advance(self) -> None:
        trial, own = self._trial, self._own_trial
        if not (trial and own and trial.over):
            return
        score, candidate = trial.score, own.policy
        if score is not None and (self.best_score is None or score >= self.best_score):
            self._save("best", trial.policy, score)
            self.best_score = score
        if trial is own:
            self.actor_score = score
            if score is not None:
                self._scores[_step(candidate)] = score
                if score == max(self._scores.values()):
                    self._error = own.rating.error
            self._save(_step(candidate), candidate, score)
            self._join(candidate, score)
            wanted = self._early or (self._scout and _step(self._scout) > _step(candidate))
            if len(self._joined) <= 1:
                self.ensemble_score, self._stale = next(iter(self._joined.values()), None), False
            elif self._stale and not (self._alone or wanted or self._settings.is_met_by(score)):
                self._stale = False
                self._trial = self._try(self._ensemble())
                self._advance()
                return
            ensemble_score = None if self._stale else self.ensemble_score
        else:
            ensemble_score = self.ensemble_score = score
            if not self._stale:
                self._save("ensemble", trial.policy, score)
            if self._last and self._trails(score, POISONED):
                self._admit(self._ranked(self._joined)[: (len(self._joined) + 1) // 2])
                if len(self._joined) > 1:
                    self._stale, self._trial = False, self._try(self._ensemble())
                    return
                [ensemble_score] = self._joined.values()
                self.ensemble_score, self._stale = ensemble_score, False
        self._trial = self._own_trial = None
        self.validated_at = _step(candidate)
        self._report(Result(self.validated_at, own, ensemble_score, self.best_score))
        if self._early:
            self._take_up(self._early.popleft(), alone=True)

    def _keep(self, snapshot: Ensemble) -> Ensemble:
        self.snapshot_at = max(self.snapshot_at, _step(snapshot))
        for pick in (_step(snapshot), "latest"):
            self._save(pick, snapshot)
        return snapshot

    def _join(self, snapshot: Ensemble, score: float | None) -> None:
        scores = {old: s for old, s in self._joined.items() if _step(old) != _step(snapshot)}
        s, before = self._settings, list(self._joined)
        self._joined = scores | {snapshot: score}
        sound = [one for one, known in self._joined.items() if not self._trails(known, COLLAPSED)]
        room = s.ace // s.heads if any(member.votes for member in snapshot.members) else 1
        best = self._ranked(sound)[: s.ace and max(room, 1)]
        if set(best) == set(before):
            self._joined = scores
        else:
            self._admit(best)

    def _admit(self, snapshots: list[Ensemble]) -> None:
        self._joined = {one: self._joined[one] for one in sorted(snapshots, key=_step)}
        self._stale = True
        alone = self._joined[snapshots[0]] if len(snapshots) == 1 else None
        self._save("ensemble", self._ensemble(), alone)

    def _ranked(self, snapshots: Iterable[Ensemble]) -> list[Ensemble]:
        def merit(one: Ensemble) -> tuple[float, int]:
            return -math.inf if (known := self._joined[one]) is None else known, _step(one)

        return sorted(snapshots, key=merit, reverse=True)

    def _trails(self, score: float | None, share: float) -> bool:
        """The best of the ensemble's snapshots."""
        known = [one for one in self._joined.values() if one is not None]
        best = Rating(max(known, default=-math.inf), self._error)
        return bool(known) and Rating(-math.inf if score is None else score, 0).trails(best, share)

    def _ensemble(self) -> Ensemble:
        members = [member for snapshot in self._joined for member in snapshot.members]
        return Ensemble(members, self._settings.vote)

    def _save(self, pick: str | int, policy: Ensemble, score: float | None = None) -> None:
        run = self._run
        Agent(run.pipeline, policy, run.task, score).save(run.agent_path(pick, to_write=True))

    def prune(self, states: Iterable[dict[str, Any]]) -> None:
        """Keep the newest snapshots, the best, and the members that the checkpoints name."""
        if most := self._settings.keep_snapshots:
            steps = self._run.snapshots
            best = sorted(self._scores, key=lambda step: (self._scores[step], step))[-most:]
            members = [step for state in states for step, _ in state["members"]]
            for step in set(steps) - {*steps[-most:], *best, *members}:
                self._run.agent_path(step, to_write=True).unlink()
                self._scores.pop(step, None)

    def state(self) -> dict[str, Any]:
        return {
            "members": [[_step(snapshot), score] for snapshot, score in self._joined.items()],
            "scores": [list(pair) for pair in self._scores.items()],
            "error": self._error,
            "stale": self._stale or self.busy,
            "validated_at": self.validated_at,
            "snapshot_at": self.snapshot_at,
            "actor_score": self.actor_score,
            "ensemble_score": self.ensemble_score,
        }

    def restore(self, state: dict[str, Any], afresh: bool = False) -> None:
        """Snapshots from after the checkpoint go; the best agent stays, whenever it was found.

        With `afresh` the task has changed, so no earlier snapshot is ranked beside later ones.
        """
        run = self._run
        if afresh:
            state = state | {
                "members": [],
                "scores": [],
                "actor_score": None,
                "ensemble_score": None,
            }
        members = [(self._read(step), score) for step, score in state["members"]]
        self._joined = {agent.policy: score for agent, score in members if agent}
        self._error = state.get("error", 0.0)
        self._stale = state["stale"] or len(self._joined) < len(members)
        self.validated_at, self.snapshot_at = state["validated_at"], state["snapshot_at"]
        self.actor_score, self.ensemble_score = state["actor_score"], state["ensemble_score"]
        for step in run.snapshots:
            if step > self.snapshot_at:
                run.agent_path(step, to_write=True).unlink()
        if "scores" in state:
            self._scores = {step: s for step, s in state["scores"] if run.agent_path(step).exists()}
        else:  # version 1 kept them only in the files
            agents = ((step, self._read(step)) for step in run.snapshots)
            self._scores = {step: a.score for step, a in agents if a and a.score is not None}
        if self._joined:
            self._save("ensemble", self._ensemble(), None if self._stale else self.ensemble_score)
        self._restore_best()

    def _restore_best(self) -> None:
        if self._run.default_pick == "best" and (best := self._read("best")):
            if best.stage == (self._run.task.own_args, self._run.pipeline.skip):
                self.best_score = best.score
                return
            earlier = self._run.folder / f"stage-{self._run.stage - 1}.agent"
            self._run.agent_path("best", to_write=True).replace(earlier)
        for step in sorted(self._scores, key=self._scores.__getitem__, reverse=True):
            if agent := self._read(step):  # the best that is left
                self.best_score = self._scores[step]
                self._save("best", agent.policy, self.best_score)
                return

    def _read(self, pick: str | int) -> Agent | None:
        try:
            return Agent.read(self._run.agent_path(pick))
        except AgentError as error:
            if not error.damage:
                raise
            storage.set_aside(self._run.agent_path(pick, to_write=True), self._run.damaged)
            self.notes.append(f"{error.damage} Carrying on without it.")
            return None
