"""Runs a sweep's trials, and then its finals. All that it knows is in the study and the runs."""

import os
import statistics
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from competitor.config.request import Request
from competitor.errors import CompetitorError, SettingsError
from competitor.experiments.errand import DIVERGED, OUTSIDE, OWN, Errand, Failure
from competitor.experiments.pool import Pool
from competitor.experiments.space import MOST_FAILURES
from competitor.experiments.study import Study, Trial, TrialState
from competitor.experiments.survey import written
from competitor.figures import RATING, short
from competitor.monitoring.stopping import Signals
from competitor.runs.run import Run
from competitor.settings import number

FIRST_LOOK = 1 / 3  # of a trial's first run
FRESH = 1000  # the finals' seeds begin this far above the trials'
BASE = "base"  # the file's own settings, as a finalist


class Search:
    """A trial is judged at rungs: a third of its first run, and then after each whole run."""

    def __init__(
        self,
        study: Study,
        pool: Pool,
        flags: Mapping[str, Any],
        signals: Signals,
        say: Callable[[str], None],
    ) -> None:
        self._study, self._pool, self._flags = study, pool, flags
        self._signals, self._say = signals, say
        self._s = study.space.settings
        self._seed = number("seed", study.space.base.get("seed", 0), int, 0)
        self._busy: dict[str, Trial] = {}  # by the run that each waits for
        self._doubtful: list[tuple[Trial, Failure]] = []  # which failed before any had worked
        self._began = time.monotonic() - study.optuna.user_attrs.get("seconds", 0)
        self._noted = time.monotonic()
        self._run_seconds = [t.user_attrs["seconds"] for t in study.trials(TrialState.COMPLETE)]

    def trials(self) -> None:
        self._study.enqueue_grid()
        waiting = deque(self._study.unfinished())
        while not self._signals.number:
            while len(self._busy) < self._pool.size and (waiting or self._wants_more()):
                self._advance(waiting.popleft() if waiting else self._study.ask())
            if not self._busy:
                break
            for errand, failure in self._finished():
                trial = self._busy.pop(errand.path)
                self._fail(trial, failure) if failure else self._advance(trial, errand.path)
        if self._doubtful and not self._signals.number:
            raise self._hopeless()

    def finals(self) -> dict[str, dict[str, Any]]:
        """For each finalist its `params`, and its `scores`: None for a run that failed."""
        best = self._study.best(self._s.finalists)
        finalists: dict[str, Any] = {f"trial-{trial.number}": trial.params for trial in best} | {
            BASE: {}
        }
        seeds = range(FRESH, FRESH + self._s.final_seeds)
        errands = {
            name: [self._errand(f"finals/{name}", params, seed) for seed in seeds]
            for name, params in finalists.items()
        }
        waiting = deque(e for each in errands.values() for e in each if not _is_over(e))
        if waiting:
            self._say(f"Running {', '.join(finalists)} again, on {len(seeds)} fresh seeds each.")
        busy, failed = 0, set()
        while (waiting or busy) and not self._signals.number:
            while waiting and busy < self._pool.size:
                self._pool.submit(waiting.popleft())
                busy += 1
            for errand, failure in self._finished():
                busy -= 1
                if failure:
                    failed.add(errand.path)
                    self._say(f"{os.path.relpath(errand.path)} failed. {failure.text}")
        return {
            name: {
                "params": finalists[name],
                "scores": [None if e.path in failed else _score(e) for e in each],
            }
            for name, each in errands.items()
        }

    def _finished(self) -> list[tuple[Errand, Failure | None]]:
        done = self._pool.finished(0.2)
        if done or self._signals.number or time.monotonic() - self._noted > 10:
            self._noted = time.monotonic()
            self._study.optuna.set_user_attr("seconds", self._noted - self._began)
        for errand, failure in done:
            if failure and failure.blame == OUTSIDE:
                raise CompetitorError(
                    f"{os.path.relpath(errand.path)}: {failure.text} "
                    "Once that is mended, the same command carries the sweep on."
                )
        return done

    def _wants_more(self) -> bool:
        s, begun = self._s, self._study.begun
        if s.trials and begun >= s.trials:
            return False
        if not (s.time_limit and begun):
            return True
        one = statistics.fmean(self._run_seconds or [0])
        rest = one * (s.seeds / 2 + (s.finalists + 1) * s.final_seeds / self._pool.size)
        return time.monotonic() - self._began < s.time_limit - min(rest, s.time_limit / 2)

    def _errand(self, place: str, params: Mapping[str, Any], seed: int, pause: float = 1) -> Errand:
        options = Request.of(self._study.space.table(params), self._flags, {}).options()
        path = self._study.folder / place / f"seed-{self._seed + seed}"
        return Errand(os.path.abspath(path), options | {"seed": self._seed + seed}, pause)

    def _advance(self, trial: Trial, just_run: str = "") -> None:
        """Judge the rungs that it has reached, and send for the next."""
        place, first = f"trials/{trial.number}", self._study.repeats(trial) * self._s.seeds
        seeds = [(first + k) % FRESH for k in range(self._s.seeds)]
        rungs = [(seeds[0], FIRST_LOOK), *((seed, 1.0) for seed in seeds)]
        scores: dict[int, float] = {}
        for rung, (seed, pause) in enumerate(rungs):
            errand = self._errand(place, trial.params, seed, pause)
            if not _is_over(errand):
                if errand.path == just_run and _state(errand).get("reason") == "stop file":
                    raise CompetitorError(
                        "Found a stop file. The same command carries the sweep on."
                    )
                self._busy[errand.path] = trial
                return self._pool.submit(errand)
            _refuse_own_panel(run := Run(errand.path))
            if not run.on_last_task:
                if pause < 1:  # its score does not compare yet
                    continue
                return self._tell(trial, TrialState.PRUNED, "did not reach its last stage")
            if (score := _score(errand)) is None:
                diverged = _state(errand)["state"] == DIVERGED
                cause = "It diverged." if diverged else "No validation gave a score."
                return self._fail(trial, Failure(DIVERGED if diverged else OWN, cause))
            scores[seed] = score
            self._trust()
            if rung not in self._study.trials()[trial.number].intermediate_values:
                trial.report(statistics.fmean(scores.values()), rung)
                if rung < len(rungs) - 1 and trial.should_prune():
                    return self._tell(trial, TrialState.PRUNED, f"stopped early at {short(score)}")
        self._run_seconds.append(_state(errand)["seconds"])
        trial.set_user_attr("seconds", self._run_seconds[-1])
        trial.set_user_attr("scores", list(scores.values()))
        mean = statistics.fmean(scores.values())
        self._tell(trial, TrialState.COMPLETE, f"scored {short(mean)}", mean)

    def _fail(self, trial: Trial, failure: Failure) -> None:
        if failure.blame == DIVERGED:  # as pruned, it teaches the sampler to keep away
            self._tell(trial, TrialState.PRUNED, "diverged")
        elif any(other.intermediate_values for other in self._study.trials()):
            self._tell(trial, TrialState.FAIL, f"failed. {failure.text}")
        else:  # the cause may be one that all share, so it is tried again next time
            self._doubtful.append((trial, failure))
            if len(self._doubtful) >= MOST_FAILURES and not self._busy_with_a_run():
                raise self._hopeless()

    def _busy_with_a_run(self) -> bool:
        return any(os.path.exists(os.path.join(path, "latest.agent")) for path in self._busy)

    def _trust(self) -> None:
        while self._doubtful:
            trial, failure = self._doubtful.pop()
            self._tell(trial, TrialState.FAIL, f"failed. {failure.text}")

    def _hopeless(self) -> CompetitorError:
        return SettingsError(f"No trial could run. {self._doubtful[0][1].text}")

    def _tell(
        self, trial: Trial, state: TrialState, words: str, value: float | None = None
    ) -> None:
        trial.set_user_attr("outcome", words)
        self._study.optuna.tell(trial, value, state)
        values = written(self._study.space.values(trial.params))
        self._say(f"trial {trial.number} ({values}): {words}")


def _state(errand: Errand) -> dict[str, Any]:
    return Run(errand.path).status() if errand.begun else {"state": ""}


def _is_over(errand: Errand) -> bool:
    """A run that had a time limit gets no second one."""
    state = _state(errand)
    return errand.is_done() or state["state"] == DIVERGED or state.get("reason") == "time limit"


def _score(errand: Errand) -> float | None:
    state = _state(errand)
    counts = state["state"] not in ("", DIVERGED) and Run(errand.path).on_last_task
    return state.get("best_score") if counts else None


def _refuse_own_panel(run: Run) -> None:
    s = run.config.run
    if run.pipeline.seats and s.self_play and not s.panel and s.score_by == RATING:
        raise SettingsError(
            "In self-play each run is rated against its own past, so trials do not compare. Give "
            'them one panel, as in `panel = ["random", "runs/old"]`, and choose a new --out.'
        )
