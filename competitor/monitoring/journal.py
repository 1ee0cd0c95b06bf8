"""Everything that a run tells: lines for the user, rows in its tables, and TensorBoard's curves."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from competitor.errors import CompetitorError
from competitor.evaluation.validation import Result
from competitor.figures import short
from competitor.monitoring.curves import Metrics
from competitor.monitoring.progress import Progress
from competitor.rollout.program import FELL, TIMED_OUT
from competitor.runs import tables
from competitor.runs.run import Run
from competitor.training.collection import Ending
from envfarm.commandline import printable


class Journal:
    """Carries on from `summary`, the last checkpoint's, and forgets whatever came after it."""

    def __init__(self, run: Run, summary: Mapping[str, Any], quiet: bool, embedded: bool) -> None:
        self._began = time.monotonic() - summary.get("seconds", 0)
        self._embedded = embedded
        self._faults = summary.get("faults", 0)
        self._faults_by_farm = Counter(summary.get("faults_by_farm", {}))
        self._filming = True
        steps = summary.get("steps", 0)
        self._tables = {
            name: tables.Table(run.path / name, summary.get("rows", {}).get(name, 0), run.damaged)
            for name in tables.COLUMNS
        }
        self.metrics = Metrics(run.path / "tensorboard", steps, summary.get("updates", 0))
        self.progress = Progress(steps, run.config.run.steps, quiet)
        for note in filter(None, (table.note for table in self._tables.values())):
            self.progress.say(note)

    def say(self, step: int, text: str) -> None:
        self.progress.say(f"step {step}: {printable(text)}")

    def episode(self, step: int, ending: Ending, farm: str) -> None:
        row = {name: getattr(ending, name) for name in ("shaped_return", "real_return", "length")}
        row |= {"noise": ending.start.noise, "seed": ending.start.seed, "end": ending.end}
        row |= {"exploration": ending.start.exploration, "task": ending.task}
        self._tables[tables.EPISODES].add(self._when(step) | row | {"farm": self._name(farm)})
        if ending.end in (FELL, TIMED_OUT):
            self.metrics.episode(step, ending.real_return)
            if ending.task is not None:
                self.metrics.scalars(
                    step, {f"tasks/train_reward_{ending.task}": ending.real_return}
                )

    def fault(self, step: int, cause: str, farm: str) -> None:
        self._faults += 1
        self._faults_by_farm[self._name(farm)] += 1
        if self._faults <= 10 or self._faults % 100 == 0:
            self.say(step, f"fault {self._faults}, episode cut. {cause}")

    def validation(self, result: Result, best: float | None) -> None:
        step, trial = result.step, result.trial
        notes = {name: trial.mean_of(name) for name in ("q", "discounted_return", "solved")}
        scores = {"actor": trial.score, "ensemble": result.ensemble}
        self.metrics.validation(step, trial.score, result.ensemble)
        self.metrics.scalars(step, {f"validate/{name}": value for name, value in notes.items()})
        by_task = trial.by_task()
        self.metrics.scalars(step, {f"tasks/validate_reward_{t}": by_task[t] for t in by_task})
        if trial.score is not None:
            self._tables[tables.VALIDATIONS].add(self._when(step) | scores | notes)
            known = [
                f"{n} {short(s)}" for n, s in (scores | {"best": best}).items() if s is not None
            ]
            known += [] if notes["solved"] is None else [f"solved {notes['solved']:.0%}"]
            self.say(step, f"validation: {', '.join(known)}")
        for filmed in (end.notes for end in trial.episodes.values() if "film" in end.notes):
            self._film(step, filmed)

    def _film(self, step: int, notes: dict[str, Any]) -> None:
        try:
            if isinstance(notes["film"], str):
                raise CompetitorError(notes["film"])
            self.metrics.film(step, notes["film"], notes["film_rate"])
        except (CompetitorError, OSError, RuntimeError) as error:
            if self._filming:
                self.say(step, f"the validation could not be filmed. {error}")
            self._filming = False

    def summary(self) -> dict[str, Any]:
        return {
            "faults": self._faults,
            "faults_by_farm": dict(self._faults_by_farm),
            "seconds": round(time.monotonic() - self._began, 1),
            "recent_return": self.metrics.recent_return,
            "rows": {name: table.rows for name, table in self._tables.items()},
        }

    def flush(self, durable: bool) -> None:
        for table in self._tables.values():
            table.flush(durable)
        if durable:
            self.metrics.flush()

    def close(self) -> None:
        self.progress.close()
        self.metrics.close()

    def _when(self, step: int) -> dict[str, Any]:
        return {"steps": step, "seconds": round(time.monotonic() - self._began, 2)}

    def _name(self, farm: str) -> str:
        return "embedded" if self._embedded else farm  # whose port differs at each resume
