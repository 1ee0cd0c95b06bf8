"""The one training loop. Simulators work while it updates; all decisions are made on its thread."""

import time
from contextlib import closing, suppress
from typing import Any

import numpy as np

from competitor import storage
from competitor.errors import CompetitorError, Diverged
from competitor.policy.ace import Ensemble
from competitor.policy.agent import Agent
from competitor.training.checkpoints import Checkpoints
from competitor.training.collection import CHUNK_STEPS, Collection
from competitor.training.crew import Crew, Done
from competitor.training.learning import Learning
from competitor.training.metrics import Metrics
from competitor.training.pace import Pace
from competitor.training.progress import Progress
from competitor.training.run import Run
from competitor.training.signals import StopRequest
from competitor.training.trial import fault_of
from competitor.training.validation import Validation
from envfarm.errors import EnvfarmError

# Updates between looks at the simulators. A GPU is waited for at each look, so it gets more.
TURN_UPDATES = {"cpu": 8, "cuda": 128}
IDLE_SECONDS = 0.1
TICK_SECONDS = 0.5
MOST_FRUITLESS_FAULTS = 10  # in a row, beyond one for each simulator


class Trainer:
    """Starts from the run's last checkpoint, if it has one."""

    def __init__(self, run: Run, crew: Crew, quiet: bool = False) -> None:
        self._run = run
        self._crew = crew
        self._settings = s = run.config.run
        self._rng = np.random.default_rng(s.seed)
        self._pace = Pace(s.warmup, s.updates_per_step, 1 if s.reproducible else s.run_ahead)
        self._learning = learning = Learning(run.config, run.pipeline, self._rng)
        self._collection = Collection(s, learning, self._rng)
        self._validation = Validation(run, self._validated)
        self._checkpoints = Checkpoints(run, learning.memory)
        self._faults = self._fruitless_faults = 0
        self._started = self._saved = self._ticked = time.monotonic()
        self._stranded = False
        if checkpoint := self._checkpoints.load():
            self._restore(*checkpoint)
        self._metrics = Metrics(run.path / "tensorboard", self.steps, learning.updates)
        self.progress = Progress(self.steps, s.steps, quiet)

    @property
    def steps(self) -> int:
        return self._collection.steps

    def train(self, stop: StopRequest) -> None:
        """Until the steps are done, the target is met, or `stop` is signalled; then save."""
        leased = sum(lane.env is not None for lane in self._crew.lanes)
        self.progress.say(
            f"Training {self._run.task.id} in {self._run.path} from step {self.steps}; "
            f"simulators: {leased}; learner: {self._learning.path}."
        )
        with closing(self._metrics), closing(self.progress):
            self._save("running")
            try:
                while not stop.signal and not self._finished():
                    self._turn()
            except Diverged:
                self._checkpoints.mark("diverged")
                raise
            except (CompetitorError, EnvfarmError):
                self._save("failed")
                raise
            self.progress.show(self.steps, self._metrics.recent_return)
            self._save("finished" if self._finished() else "interrupted")

    def _turn(self) -> None:
        owed = self._updates_owed()
        if not (owed and self._settings.reproducible):  # which holds the ratio exactly
            for done in self._crew.finished(0 if owed else IDLE_SECONDS):
                self._record(done)
            last = self.steps >= self._settings.steps
            if not (last and self._updates_owed()):
                self._validation.consider(self.steps, self._snapshot, last)
            self._assign()
        if owed := self._updates_owed():
            self._learning.learn(min(owed, TURN_UPDATES[self._settings.device]))
        self._metrics.learning(self.steps, self._learning.updates, self._learning.values, now=False)
        if time.monotonic() - self._ticked > TICK_SECONDS:
            self._tick()

    def _updates_owed(self) -> int:
        collecting = self.steps < self._settings.steps
        allowed = self._pace.most_updates if collecting else self._pace.fewest_updates
        return max(allowed(self.steps) - self._learning.updates, 0)

    def _finished(self) -> bool:
        validation = self._validation
        ended = validation.validated_at >= self._settings.steps and not self._updates_owed()
        return ended or self._settings.is_met_by(validation.best_score)

    def _assign(self) -> None:
        crew = self._crew
        for lane in crew.free:
            # Validation borrows a simulator between its episodes.
            job = None if self._collection.in_episode(lane) else self._validation.next_job()
            promised = self.steps + crew.steps_in_flight
            # Each may be a chunk ahead, so that it need not wait for its last chunk's updates.
            lead = self._pace.most_steps(self._learning.updates) + CHUNK_STEPS * len(crew.lanes)
            if not job and promised < min(self._settings.steps, lead):
                job = self._collection.next_job(lane, self._settings.steps - promised)
            if job:
                crew.submit(lane, job)

    def _record(self, done: Done) -> None:
        before = self.steps
        if done.job.steps is None:
            self._validation.record(done)
        elif ending := self._collection.record(done):
            self._metrics.episode(self.steps, ending.real_return)
            if ending.scout and self._settings.is_met_by(ending.real_return):
                self._validation.follow_up(ending.scout)
        if self.steps > before:
            self._fruitless_faults = 0
        if fault := fault_of(done):
            self._faults += 1
            if self._faults <= 10 or self._faults % 100 == 0:
                self.progress.say(f"step {self.steps}: fault {self._faults}, episode cut. {fault}")
            self._fruitless_faults += done.job.steps is not None and self.steps == before
            if self._fruitless_faults >= MOST_FRUITLESS_FAULTS + len(self._crew.lanes):
                raise CompetitorError(
                    f"The simulator failed {self._fruitless_faults} times in a row. {fault} "
                    "The run is saved; mend the simulator and resume it."
                )

    def _snapshot(self) -> Ensemble:
        return self._learning.snapshot(self.steps)

    def _validated(self, step: int, actor: float | None, ensemble: float | None) -> None:
        self._metrics.validation(step, actor, ensemble)
        scores = {"actor": actor, "ensemble": ensemble, "best": self._validation.best_score}
        if actor is not None:
            known = (f"{name} {score:.1f}" for name, score in scores.items() if score is not None)
            self.progress.say(f"step {step}: validation: {', '.join(known)}")

    def _tick(self) -> None:
        self._ticked = time.monotonic()
        self.progress.show(self.steps, self._metrics.recent_return)
        with suppress(OSError):  # only `status` reads it
            storage.write_json(self._run.path / "live.json", "status", self._summary(), False)
        trouble = self._crew.trouble
        if trouble and not self._stranded:
            self._save("running")
            self.progress.say(f"step {self.steps}: saved, and waiting for a simulator. {trouble}")
        self._stranded = bool(trouble)
        if time.monotonic() - self._saved > self._settings.checkpoint_seconds:
            self._save("running")

    def _summary(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "episodes": self._collection.episodes,
            "updates": self._learning.updates,
            "memory": self._learning.memory.transitions,
            "faults": self._faults,
            "seconds": round(time.monotonic() - self._started, 1),
            "recent_return": self._metrics.recent_return,
            "best_score": self._validation.best_score,
            "learner": self._learning.path,
        }

    def _save(self, state: str) -> None:
        run, learning = self._run, self._learning
        arrays = learning.state()
        self._metrics.learning(self.steps, learning.updates, learning.values, now=True)
        self._metrics.flush()
        content = {
            "state": state,
            "summary": self._summary(),
            "validation": self._validation.state(),
            "rng": self._rng.bit_generator.state,
        }
        self._checkpoints.save(content, arrays)
        Agent(run.pipeline, self._snapshot(), run.task).save(run.agent_path("latest"))
        self._saved = time.monotonic()

    def _restore(self, content: dict[str, Any], arrays: storage.Arrays) -> None:
        summary = content["summary"]
        self._learning.restore(arrays)
        self._validation.restore(content["validation"])
        self._rng.bit_generator.state = content["rng"]
        self._collection.steps, self._collection.episodes = summary["steps"], summary["episodes"]
        self._faults = summary["faults"]
        self._started -= summary["seconds"]
