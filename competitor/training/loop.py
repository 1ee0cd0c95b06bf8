"""The one training loop. Simulators work while it updates; all decisions are made on its thread."""

import time
from contextlib import closing, suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from competitor import storage
from competitor.config import curriculum
from competitor.errors import CompetitorError, Diverged
from competitor.evaluation.trial import fault_of
from competitor.evaluation.validation import Result, Validation
from competitor.learners.heads import Learning
from competitor.monitoring.journal import Journal
from competitor.monitoring.stopping import STAGE, STEPS, TARGET, StopRequest
from competitor.policy.ace import Ensemble
from competitor.rollout.program import NOT_FINITE
from competitor.runs.agent import Agent
from competitor.runs.checkpoints import Checkpoints
from competitor.runs.clock import Clock
from competitor.runs.run import Run
from competitor.training.collection import CHUNK_STEPS, Collection
from competitor.training.inheritance import inherit
from competitor.training.pace import Pace
from competitor.workers.crew import Crew
from competitor.workers.lane import Done
from envfarm.errors import EnvfarmError

# Updates between looks at the simulators. A GPU is waited for at each look, so it gets more.
TURN_UPDATES = {"cpu": 8, "cuda": 128}
IDLE_SECONDS = 0.1
TICK_SECONDS = 0.5
MOST_FRUITLESS_FAULTS = 10  # in a row, beyond one for each simulator

REFILL_STEPS = 1000  # at most, before learning goes on from a memory that was emptied


class Trainer:
    """Starts from the run's last checkpoint, if it has one."""

    def __init__(self, run: Run, crew: Crew, quiet: bool = False) -> None:
        self.reason = ""  # why it ended
        self._run = run
        self._crew = crew
        self._settings = s = run.current.run
        self._rng = np.random.default_rng(s.seed)
        self._pace = Pace(s.warmup, s.updates_per_step, 1 if s.reproducible else s.run_ahead)
        self._learning = learning = Learning(run.current, run.pipeline, self._rng, run.symmetry)
        self._collection = Collection(s, learning, self._rng)
        self._validation = Validation(run, self._validated)
        self._checkpoints = Checkpoints(run, learning.memory)
        self._fruitless_faults, self._most_lanes = 0, len(crew.lanes)
        self._saved = self._ticked = time.monotonic()
        self._trouble = ""
        summary: dict[str, Any] = {}
        if checkpoint := self._checkpoints.load():
            summary = self._restore(*checkpoint)
        elif run.origin:
            inherit(learning, run.origin)
        self._clock = Clock(summary.get("time", {}))
        self._journal = Journal(run, summary, quiet, embedded=run.farm is None)
        self.progress = self._journal.progress

    @property
    def steps(self) -> int:
        return self._collection.steps

    def train(self, stop: StopRequest) -> None:
        """Until the steps are done, the target is met, or `stop` has a reason; then save."""
        for note in (*self._run.notes, *self._checkpoints.notes, *self._validation.notes):
            self.progress.warn(note)
        stage = f"stage {self._run.stage}; " if self._settings.stage else ""
        self.progress.say(
            f"Training {self._run.task.id} in {self._run.path} from step {self.steps}; {stage}"
            f"simulators: {len(self._crew.lanes)}; learner: {self._learning.path}."
        )
        with closing(self._journal):
            try:
                self._run.back_up()
                self._save("running")
                while not (reason := self._finished() or stop.reason):
                    self._turn()
                self.reason = reason
                self.progress.show(self.steps, self._journal.metrics.recent_return)
                states = {STEPS: "finished", TARGET: "finished"}
                going_on = reason == STAGE and not stop.reason
                self._save("running" if going_on else states.get(reason, stop.state))
            except (Diverged, OSError) as error:
                with suppress(OSError):
                    self._checkpoints.mark("diverged" if isinstance(error, Diverged) else "failed")
                raise
            except (CompetitorError, EnvfarmError):
                self._save("failed")
                raise

    def _turn(self) -> None:
        owed, clock = self._updates_owed(), self._clock
        if not (owed and self._settings.reproducible):  # which holds the ratio exactly
            finished = self._crew.finished(0 if owed else IDLE_SECONDS)
            clock.lap("collecting" if owed else "waiting")
            for done in finished:
                self._record(done)
            last = self.steps >= self._settings.steps
            if not (last and self._updates_owed()):
                self._validation.consider(self.steps, self._snapshot, last)
            self._assign()
            clock.lap("collecting")
        if owed := self._updates_owed():
            self._learning.learn(min(owed, TURN_UPDATES[self._settings.device]))
        self._log_learning(now=False)
        clock.lap("learning")
        self._checkpoints.spill()
        if time.monotonic() - self._ticked > min(TICK_SECONDS, self._settings.checkpoint_seconds):
            self._tick()
        clock.lap("saving")

    def _updates_owed(self) -> int:
        collecting = self.steps < self._settings.steps
        allowed = self._pace.most_updates if collecting else self._pace.fewest_updates
        owed = max(allowed(self.steps) - self._learning.updates, 0)
        return owed if self._learning.memory.transitions else 0

    def _finished(self) -> str:
        validation, whole = self._validation, self._run.config.run
        met = self._settings.is_met_by(validation.best_score)
        ended = validation.validated_at >= self._settings.steps and not self._updates_owed()
        if self._run.stage == len(whole.stage):
            return TARGET if met else STEPS if ended else ""
        if self.steps < whole.steps:
            return STAGE if met or ended else ""
        return STEPS if ended else ""

    def _assign(self) -> None:
        crew, collection, total = self._crew, self._collection, self._settings.steps
        promised = self.steps + crew.steps_in_flight
        # Each may be a chunk ahead, so that it need not wait for its last chunk's updates.
        lead = self._pace.most_steps(self._learning.updates) + CHUNK_STEPS * len(crew.lanes)
        for lane in crew.free:
            # Between its episodes a simulator may be given back, or borrowed by validation.
            job = None
            if not collection.in_episode(lane):
                if crew.is_leaving(lane):
                    crew.dismiss(lane)
                    continue
                job = self._validation.next_job()
            if not job and promised < min(total, lead):
                job = collection.next_job(lane, total - promised)
            if job:
                crew.submit(lane, job)
                promised += job.steps or 0
        if promised < min(total, lead) and not self._validation.waiting:
            for lane in crew.openings():
                if promised < min(total, lead) and (
                    job := collection.further_job(lane, total - promised)
                ):
                    crew.submit(lane, job)
                    promised += job.steps or 0

    def _record(self, done: Done) -> None:
        before = self.steps
        for chunk in done.chunks:
            self._clock.worked(chunk.seconds, validating=done.job.steps is None)
        if done.job.steps is None:
            self._validation.record(done)
        elif ending := self._collection.record(done):
            self._journal.episode(self.steps, ending, done.lane.farm)
            whole = not done.loss and ending.end != NOT_FINITE
            if whole and ending.scout and self._settings.is_met_by(ending.real_return):
                self._validation.follow_up(ending.scout)
        if self.steps > before and not done.loss:
            self._fruitless_faults = 0
        if fault := fault_of(done):
            self._journal.fault(self.steps, fault, done.lane.farm)
            fruitless = done.simulator_failed if done.loss else self.steps == before
            self._fruitless_faults += fruitless and done.job.steps is not None
            if self._fruitless_faults >= MOST_FRUITLESS_FAULTS + self._most_lanes:
                raise CompetitorError(
                    f"The simulator failed {self._fruitless_faults} times in a row. {fault} "
                    "The run is saved; mend the simulator and resume it."
                )

    def _snapshot(self) -> Ensemble:
        return self._learning.snapshot(self.steps)

    def _validated(self, result: Result) -> None:
        self._journal.validation(result, self._validation.best_score)

    def _log_learning(self, now: bool) -> None:
        learning = self._learning
        self._journal.metrics.learning(self.steps, learning.updates, learning.values, now)

    def _tick(self) -> None:
        crew, journal = self._crew, self._journal
        self._ticked = time.monotonic()
        self._most_lanes = max(self._most_lanes, len(crew.lanes))
        self._clock.tick(len(crew.lanes), warming_up=not self._learning.updates)
        self.progress.show(self.steps, journal.metrics.recent_return)
        journal.flush(durable=False)
        had_none, self._trouble = bool(self._trouble), crew.trouble
        if self._trouble and crew.recruiter.hopeless:
            raise CompetitorError(f"{self._trouble} The run is saved; mend that and resume it.")
        while (crew.lanes or self._trouble) and not crew.recruiter.news.empty():
            journal.say(self.steps, crew.recruiter.news.get())
        if self._trouble and not had_none:
            self._save("running")
            journal.say(self.steps, f"saved, and waiting for a simulator. {self._trouble}")
        elif time.monotonic() - self._saved > self._settings.checkpoint_seconds:
            self._save("running")
        with suppress(OSError):  # only `status` reads it
            live = self._summary() | {"trouble": self._trouble}
            storage.write_json(self._run.path / "live.json", "status", live, False)

    def _summary(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "episodes": self._collection.episodes,
            "updates": self._learning.updates,
            "memory": self._learning.memory.transitions,
            "best_score": self._validation.best_score,
            "learner": self._learning.path,
            "simulators": len(self._crew.lanes),
            "reason": self.reason,
            **self._journal.summary(),
            **self._clock.summary(),
        }

    def _save(self, state: str) -> None:
        run, arrays = self._run, self._learning.state()
        self._log_learning(now=True)
        self._journal.flush(durable=True)
        content = {
            "state": state,
            "summary": self._summary(),
            "validation": self._validation.state(),
            "stage": run.stage,
            "pace": asdict(self._pace),
            "rng": self._rng.bit_generator.state,
        }
        self._checkpoints.save(content, arrays)
        Agent(run.pipeline, self._snapshot(), run.task).save(run.agent_path("latest"))
        self._validation.prune(manifest["validation"] for manifest in self._checkpoints.kept)
        self._saved = time.monotonic()

    def _restore(self, content: dict[str, Any], arrays: storage.Arrays) -> dict[str, Any]:
        summary = content["summary"]
        self._learning.restore(arrays)
        entered = self._settings.stage[content.get("stage", 0) : self._run.stage]
        afresh = any(stage.keys() & {"env_args", "action_repeat"} for stage in entered)
        self._validation.restore(content["validation"], afresh)
        if not all(map(curriculum.keeps_memory, entered)):
            self._learning.memory.forget()
        self._rng.bit_generator.state = content["rng"]
        self._collection.steps, self._collection.episodes = summary["steps"], summary["episodes"]
        # Version 1 stored no pace, and its ratio had never changed.
        old = Pace(**content["pace"]) if "pace" in content else Pace(self._settings.warmup, 0, 0)
        steps = self.steps
        if steps and not self._learning.memory.transitions:  # what is owed cannot be made up
            old, steps = Pace(0, 0, 0), steps + min(self._settings.warmup, REFILL_STEPS)
        self._pace = self._pace.after(old, steps, self._learning.updates)
        return summary
