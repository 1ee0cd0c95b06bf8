"""Writes a run's tables, and keeps the counts that its checkpoints and `status` hold."""

import statistics
import time
from collections import Counter, deque
from collections.abc import Mapping
from typing import Any

from competitor.figures import KINDS
from competitor.monitoring.events import Episode, Fault, Turn, Validation
from competitor.rollout.bout import WHOLE
from competitor.runs.run import Run
from competitor.runs.tables import EPISODES, GAMES, VALIDATIONS, Table
from envfarm.commandline import printable

RECENT_EPISODES = 20


class Journal:
    """Carries on from `summary`, the last checkpoint's, and forgets whatever came after it."""

    def __init__(self, run: Run, summary: Mapping[str, Any]) -> None:
        self.faults: int = summary.get("faults", 0)
        self._faults_by_farm = Counter(summary.get("faults_by_farm", {}))
        self._began = time.monotonic() - summary.get("seconds", 0)
        self._returns: deque[float] = deque(maxlen=RECENT_EPISODES)
        # Version 1 had no tables, so its numbering goes on from its counts.
        rows = summary.get("rows") or {
            EPISODES: summary.get("episodes", 0),
            VALIDATIONS: len(run.snapshots),
        }
        names = [EPISODES, VALIDATIONS, *[GAMES] * bool(run.pipeline.seats)]
        self._tables = {name: Table(run, name, rows.get(name, 0)) for name in names}
        self.notes = [table.note for table in self._tables.values() if table.note]

    @property
    def recent_return(self) -> float | None:
        return statistics.fmean(self._returns) if self._returns else None

    def on_episode(self, episode: Episode) -> None:
        row = {name: value for name, value in episode.figures.items() if name.startswith(KINDS)}
        self._add(EPISODES, episode.step, row | vars(episode) | {"real_return": episode.reward})
        if episode.end in WHOLE:
            self._returns.append(episode.reward)

    def on_validation(self, validation: Validation) -> None:
        if validation.score is not None:
            scores = {"actor": validation.score, "ensemble": validation.ensemble}
            self._add(VALIDATIONS, validation.step, scores | validation.figures)
        for opponent, results in validation.results.items():
            self._add(GAMES, validation.step, {"opponent": printable(opponent), **results})

    def on_fault(self, fault: Fault) -> None:
        self.faults += 1
        self._faults_by_farm[fault.farm] += 1

    def on_tick(self, turn: Turn) -> None:
        for table in self._tables.values():
            table.flush()

    def on_save(self, turn: Turn) -> None:
        for table in self._tables.values():
            table.flush(durable=True)

    def summary(self) -> dict[str, Any]:
        return {
            "faults": self.faults,
            "faults_by_farm": dict(self._faults_by_farm),
            "seconds": round(time.monotonic() - self._began, 1),
            "recent_return": self.recent_return,
            "rows": {name: table.rows for name, table in self._tables.items()},
        }

    def _add(self, table: str, step: int, row: Mapping[str, Any]) -> None:
        seconds = round(time.monotonic() - self._began, 2)
        self._tables[table].add({"steps": step, "seconds": seconds, **row})
