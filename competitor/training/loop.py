"""The one training loop. Simulators work while it updates; all decisions are made on its thread."""

import math
import time
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from competitor import storage
from competitor.config import curriculum
from competitor.config.config import Config
from competitor.config.milestones import Attempt
from competitor.design import cautions
from competitor.errors import CompetitorError, Diverged, Stuck
from competitor.evaluation.league import League
from competitor.evaluation.panel import Contest
from competitor.evaluation.validation import Result, Validation
from competitor.figures import score
from competitor.learners.algorithm import CROWD
from competitor.learners.device_copy import DeviceCopy
from competitor.learners.heads import Heads
from competitor.memory.replay import Memory
from competitor.memory.scales import Scales
from competitor.memory.symmetry import Symmetry
from competitor.monitoring import events
from competitor.monitoring.curves import Curves
from competitor.monitoring.events import Listeners
from competitor.monitoring.journal import Journal
from competitor.monitoring.progress import Progress
from competitor.monitoring.stopping import Signals, Target
from competitor.policy.ace import Ensemble, Member
from competitor.policy.pipeline import Pipeline
from competitor.rollout.bout import WHOLE
from competitor.runs.agent import Agent
from competitor.runs.checkpoints import Checkpoints
from competitor.runs.clock import Clock
from competitor.runs.run import Run
from competitor.training.collection import CHUNK_STEPS, Collection, Ending
from competitor.training.demonstrations import demonstrate
from competitor.training.inheritance import inherit
from competitor.training.pace import Pace, lead
from competitor.training.plan import RESTART, STAGE
from competitor.training.refresh import Refresh
from competitor.workers.crew import Crew
from competitor.workers.lane import Done
from envfarm.commandline import printable
from envfarm.errors import EnvfarmError

STEPS = "steps"  # a reason for the loop to end, beside STAGE, RESTART and its listeners' own

# Updates between looks at the simulators. A GPU is waited for at each look, so it gets more.
# Longer turns make its updates cheaper still, but Humanoid then needs more of them.
TURN_UPDATES = {"cpu": 8, "cuda": 16}
SPARE = 4  # simulators for each episode of a validation
MOST_SIDE_BY_SIDE = 4  # validations, which together take up to half of them
IDLE_SECONDS = 0.1
TICK_SECONDS = 0.5
MOST_FRUITLESS_FAULTS = 10  # in a row, beyond one for each simulator

REFILL_STEPS = 1000  # at most, before learning goes on from a memory that was emptied


def heads_for(
    config: Config, pipeline: Pipeline, rng: np.random.Generator, symmetry: Symmetry | None = None
) -> Heads:
    """New learners, with an empty memory."""
    s, own, algorithm = config.run, config.learner, config.algorithm
    warmup = s.warmup if algorithm.unit_rewards else None
    scales = Scales(s, pipeline.size, own.discount, warmup, bool(pipeline.pixels))
    copy = partial(DeviceCopy, device=s.device) if s.device != "cpu" else None
    memory = Memory(s, own, pipeline, scales, rng, s.steps, symmetry, copy)
    return Heads(algorithm, own, s, memory, s.seed, rng)


class Trainer:
    """For one stage. It starts from the run's last checkpoint, if there is one."""

    def __init__(
        self,
        run: Run,
        crew: Crew,
        listeners: Listeners,
        quiet: bool = False,
        league: League | None = None,
        newcomer: Member | None = None,
    ) -> None:
        """A game has a `league`. A `newcomer` is an actor from elsewhere to start from."""
        self.reason = ""  # why it ended
        self.notes: list[str] = []  # on how it began
        self._run, self._crew, self._listeners = run, crew, listeners
        self._settings = s = run.current.run
        self._rng = np.random.default_rng(s.seed)
        self._most_lanes = len(crew.lanes)
        self._pace = self._wanted_pace()
        config = Config(run.config.run, run.current.own)  # with this stage's learning rates
        self.heads = heads_for(config, run.pipeline, self._rng, run.symmetry)
        refresh = Refresh(self.heads, crew, remote=bool(run.farm))
        self._collection = Collection(
            s,
            self.heads,
            self._rng,
            refresh,
            league,
            not cautions.against_herds(run.current, bool(league)),
        )
        self._validation = Validation(run, self._validated, league)
        self._league = league
        self._checkpoints = Checkpoints(run, self.heads.memory.ring)
        self._fruitless_faults = 0
        self._saved = self._ticked = time.monotonic()
        self._trouble, self._stage_began, self._attempt = "", 0, Attempt()
        summary: dict[str, Any] = {}
        if checkpoint := self._checkpoints.load():
            summary = self._restore(*checkpoint)
        else:
            if newcomer:
                self.heads.take_in(newcomer)
            elif run.origin:
                inherit(self.heads, run.origin, run.task)
            self.notes += demonstrate(self.heads.memory, run)
        self._clock = Clock(summary.get("time", {}))
        self._journal = Journal(run, summary)
        progress = Progress(self._journal, self.steps, run.config.run.steps, quiet)
        curves = Curves(run.folder / "tensorboard", self.steps, self.heads.updates, progress.tell)
        listeners.stage = [self._journal, curves, progress, Target(s.is_met_by)]
        listeners.reasons.discard(Target.reason)

    @property
    def steps(self) -> int:
        return self._collection.steps

    def train(self) -> None:
        """Until the steps are done, or a listener has a reason to stop; then save."""
        run = self._run
        for note in (
            *run.notes,
            *self._checkpoints.notes,
            *self._validation.notes,
            *self._journal.notes,
        ):
            self._listeners.emit("note", events.Note(self.steps, note, urgent=True))
        stage = f"stage {run.stage}; " if self._settings.stage else ""
        greeting = (
            f"Training {run.task.id} in {run.path} from step {self.steps}; {stage}"
            f"simulators: {len(self._crew.lanes)}; learner: {self.heads.path}; "
            f"algo: {self._settings.algo}."
        )
        self._listeners.emit("note", events.Note(self.steps, greeting))
        try:
            run.back_up()
            self._save("running")
            if self.heads.holds and not self.steps:
                self._validation.begin_with(self._snapshot())
            while not (reason := self._ending()):
                self._turn()
            self.reason = reason
            self._save(self._last_state())
        except (Diverged, OSError) as error:
            with suppress(OSError):
                self._checkpoints.mark("diverged" if isinstance(error, Diverged) else "failed")
            raise
        except (CompetitorError, EnvfarmError):
            self._save("failed")
            raise
        finally:
            self._tell("close")
            self._listeners.stage = []

    def _turn(self) -> None:
        owed, clock = self._updates_owed(), self._clock
        if not (owed and self._settings.reproducible):  # which holds the ratio exactly
            finished = self._crew.finished(0 if owed else IDLE_SECONDS)
            clock.lap("collecting" if owed else "waiting")
            for done in finished:
                for part in done.by_episode():
                    self._record(part)
            last = self.steps >= self._settings.steps
            if not (last and self._updates_owed()):
                self._collection.eager = eager = self._has_spare_simulators()
                self._validation.room = self._side_by_side() - 1 if eager else 0
                for scout in self._collection.promising():
                    self._validation.follow_up(scout)
                self._validation.consider(self.steps, self._snapshot, last, eager)
            self._assign()
            clock.lap("collecting")
        if owed := self._updates_owed():
            self.heads.learn(updates := min(owed, TURN_UPDATES[self._settings.device]), self.steps)
            clock.count("updates", updates)
        clock.lap("learning")
        self._checkpoints.spill()
        if time.monotonic() - self._ticked > min(TICK_SECONDS, self._settings.checkpoint_seconds):
            self._tick()
        clock.lap("saving")

    def _wanted_pace(self) -> Pace:
        s, config = self._settings, self._run.config
        most_updates = config.run.steps * s.updates_per_step
        ahead = s.run_ahead or lead(config.algorithm.lead, self._most_lanes, most_updates)
        return Pace(s.warmup, s.updates_per_step, 1 if s.reproducible else ahead)

    def _has_spare_simulators(self) -> bool:
        """So many that a validation on a mere hope of the target costs little."""
        s = self._settings
        wanted = s.target_reward is not None and not (s.reproducible or self._league)
        return wanted and 0 < s.validate_episodes * SPARE <= len(self._crew.lanes)

    def _side_by_side(self) -> int:
        return min(
            len(self._crew.lanes) // 2 // self._settings.validate_episodes, MOST_SIDE_BY_SIDE
        )

    def _updates_owed(self) -> int:
        collecting = self.steps < self._settings.steps
        allowed = self._pace.most_updates if collecting else self._pace.fewest_updates
        owed = max(allowed(self.steps) - self.heads.updates, 0)
        return owed if self.heads.memory.ring.transitions else 0

    def _ending(self) -> str:
        self._tell("turn")
        whole, reasons = self._run.config.run, self._listeners.reasons
        met, asked = Target.reason in reasons, max(reasons - {Target.reason}, default="")
        ended = self._validation.validated_at >= self._settings.steps and not self._updates_owed()
        if self._attempt.failed and not (met or ended):
            return asked or RESTART
        if self._run.stage == len(whole.stage):
            return Target.reason if met else STEPS if ended else asked
        if self.steps < whole.steps:
            since = self._validation.validated_at - max(self._stage_began, self._attempt.began)
            due = since >= whole.stage[self._run.stage].get("after", math.inf)
            return asked or (STAGE if met or ended or due else "")
        return STEPS if ended else asked

    def _last_state(self) -> str:
        states = {
            STEPS: "finished",
            Target.reason: "finished",
            STAGE: "running",
            RESTART: "running",
        }
        signalled = Signals.reason in self._listeners.reasons
        return states.get(self.reason, "interrupted" if signalled else "stopped")

    def _assign(self) -> None:
        crew, collection, total = self._crew, self._collection, self._settings.steps
        promised = self.steps + crew.steps_in_flight
        # Each may be a chunk ahead, so that it need not wait for its last chunk's updates.
        envs = len(crew.lanes) * collection.width(crew.lanes[0]) if crew.lanes else 0
        most = min(total, self._pace.most_steps(self.heads.updates) + CHUNK_STEPS * envs)
        for lane in crew.free:
            # Between its episodes a simulator may be given back, or borrowed by validation.
            job = None
            if not collection.in_episode(lane):
                if crew.is_leaving(lane):
                    crew.dismiss(lane)
                    collection.forget(lane)
                    continue
                job = self._validation.next_job()
            if not job and promised < most:
                job = collection.next_job(lane, total - promised)
            if job:
                crew.submit(lane, job)
                promised += job.steps or 0
        if promised < most and not self._validation.waiting:
            for lane in crew.openings():
                if promised < most and (job := collection.further_job(lane, total - promised)):
                    crew.submit(lane, job)
                    promised += job.steps or 0

    def _record(self, done: Done) -> None:
        if done.loss and self._ending() == Signals.reason:
            return  # the signal may have reached the simulator too, which is no fault of its own
        before = self.steps
        farm = done.lane.farm if self._run.farm else "embedded"  # whose port differs at each resume
        for chunk in done.chunks:
            self._clock.worked(chunk.seconds, validating=done.job.steps is None)
        if done.job.steps is None:
            self._validation.record(done)
        elif ending := self._collection.record(done):
            self._ended(ending, farm)
        self._clock.count("steps", self.steps - before)
        if self.steps > before and not done.loss:
            self._fruitless_faults = 0
        if fault := done.fault:
            self._listeners.emit("fault", events.Fault(self.steps, fault, farm))
            fruitless = done.simulator_failed if done.loss else self.steps == before
            self._fruitless_faults += fruitless and done.job.steps is not None
            if self._fruitless_faults >= MOST_FRUITLESS_FAULTS + self._most_lanes:
                raise Stuck(
                    f"The simulator failed {self._fruitless_faults} times in a row. "
                    f"{fault.splitlines()[0]}"
                )

    def _ended(self, e: Ending, farm: str) -> None:
        actor, whole = e.start.actor, e.end in WHOLE
        how = e.start.seed, "random" if e.at_random else actor.kind, actor.level, farm, e.task
        episode = events.Episode(
            self.steps, e.real_return, e.length, e.info, e.end, e.shaped_return, *how, e.figures
        )
        episode.opponent = who.name if (who := e.start.cast.opponent) else None
        self._listeners.emit("episode", episode, to_callbacks=whole)
        if e.scout and self._settings.is_met_by(score(e.figures, self._settings.score_by)):
            self._validation.follow_up(e.scout)

    def _snapshot(self) -> Ensemble:
        return self.heads.snapshot(self.steps, self._settings.vote)

    def _validated(self, result: Result) -> None:
        step, trial, ensemble, best = result
        agent = Agent(self._run.pipeline, trial.policy, self._run.task, trial.score)
        noted = ("q", "discounted_return", "solved", "stuck")
        figures = {name: trial.mean_of(name) for name in noted} | trial.figures
        film = next((end.notes for end in trial.episodes.values() if "film" in end.notes), None)
        event = events.Validation(
            step, trial.score, agent, ensemble, best, figures, trial.by_task(), film
        )
        if self._league and isinstance(trial, Contest):
            event.results = {name: own._asdict() for name, own in trial.results.items()}
            figures["rating"] = rating = elo.mean if (elo := trial.elo) else None
            if all(own.draws == sum(own) > 0 for own in trial.results.values()):
                self._say(
                    "every game was a draw. If the players share a reward, use --score-by return."
                )
            self._league.admit(step, trial.policy, rating)
        self._listeners.emit("validation", event)
        whole = self._run.config.run
        self._attempt.judge(whole.restart_unless, step, trial.score, whole.steps)
        self._attempt.watch(whole.stuck_below, whole.steps, self._pace.least_ratio)

    def _tell(self, name: str) -> None:
        heads, best = self.heads, self._validation.best_score
        self._listeners.emit(name, events.Turn(self.steps, heads.updates, heads.figures, best))

    def _say(self, text: str) -> None:
        self._listeners.emit(
            "note", events.Note(self.steps, f"step {self.steps}: {printable(text)}")
        )

    def _tick(self) -> None:
        crew = self._crew
        self._ticked = time.monotonic()
        self._most_lanes = max(self._most_lanes, len(crew.lanes))
        self.heads.steady = self._most_lanes >= CROWD and not self._settings.reproducible
        self._pace = self._wanted_pace().after(self._pace, self.steps, self.heads.updates)
        self._clock.tick(len(crew.lanes), warming_up=not self.heads.updates)
        self._tell("tick")
        had_none, self._trouble = bool(self._trouble), crew.trouble
        if self._trouble and crew.recruiter.hopeless:
            raise Stuck(self._trouble)
        while (crew.lanes or self._trouble) and not crew.recruiter.news.empty():
            self._say(crew.recruiter.news.get())
        if self._trouble and not had_none:
            self._save("running")
            self._say(f"saved, and waiting for a simulator. {self._trouble}")
        elif time.monotonic() - self._saved > self._settings.checkpoint_seconds:
            self._save("running")
        with suppress(OSError):  # only `status` reads it
            live = self._summary() | {"trouble": self._trouble}
            storage.write_json(self._run.folder / "live.json", "status", live, False)

    def _summary(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "episodes": self._collection.episodes,
            "updates": self.heads.updates,
            "memory": self.heads.memory.ring.transitions,
            "best_score": self._validation.best_score,
            "learner": self.heads.path,
            "simulators": len(self._crew.lanes),
            "could_batch": self._collection.could_batch,
            "capped": bool(self._run.farm and self._settings.workers == len(self._crew.lanes)),
            "machines": self._crew.farms,
            "fewest_updates_per_step": self._pace.least_ratio,
            "reason": self.reason,
            "stage_began": self._stage_began,
            **self._journal.summary(),
            **self._clock.summary(),
        }

    def _save(self, state: str) -> None:
        run, arrays = self._run, self.heads.state()
        self._tell("save")
        content = {
            "state": state,
            "summary": self._summary(),
            "validation": self._validation.state(),
            "stage": run.stage,
            "pace": asdict(self._pace),
            "attempt": asdict(self._attempt),
            "rng": self._rng.bit_generator.state,
        }
        if self._league:
            content["league"], past = self._league.state()
            arrays |= past
        self._checkpoints.save(content, arrays)
        Agent(run.pipeline, self._snapshot(), run.task).save(
            run.agent_path("latest", to_write=True)
        )
        self._validation.prune(manifest["validation"] for manifest in self._checkpoints.kept)
        self._saved = time.monotonic()

    def _restore(self, content: dict[str, Any], arrays: storage.Arrays) -> dict[str, Any]:
        summary, ring = content["summary"], self.heads.memory.ring
        self.heads.restore(arrays, summary["updates"])
        if self._league:
            self._league.restore(content["league"], arrays)
        entered = self._settings.stage[content.get("stage", 0) : self._run.stage]
        self._stage_began = summary["steps"] if entered else summary.get("stage_began", 0)
        self._validation.restore(content["validation"], curriculum.changes_task(entered))
        if not all(map(curriculum.keeps_memory, entered)):
            ring.forget()
        self._attempt = last = Attempt(**content.get("attempt", {}))
        if last.failed:
            self._attempt = Attempt(last.number + 1, last.began + last.judged, summary["steps"])
            self.heads.start_afresh([self._settings.seed, self._attempt.number])
            self.notes.append(f"The learner starts afresh, as {last.failed}.")
        self._collection.warm_at += self._attempt.warming
        self._rng.bit_generator.state = content["rng"]
        self._collection.steps, self._collection.episodes = summary["steps"], summary["episodes"]
        # Version 1 stored no pace, and its ratio had never changed.
        old = Pace(**content["pace"]) if "pace" in content else Pace(self._settings.warmup, 0, 0)
        steps = self.steps
        if steps and not ring.transitions:  # what is owed cannot be made up
            refill = self._settings.warmup if last.failed else REFILL_STEPS
            old, steps = Pace(0, 0, 0), steps + min(self._settings.warmup, refill)
        self._pace = self._pace.after(old, steps, self.heads.updates)
        return summary
