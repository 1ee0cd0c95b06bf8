"""A sweep's folder: its file, Optuna's study, and where each trial's runs lie."""

import json
import os
import random
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from competitor import storage
from competitor.errors import CompetitorError, RunError
from competitor.experiments.space import Choice, Space
from competitor.experiments.survey import SWEEP

try:
    import optuna
    import tomli_w
    from optuna import Trial
    from optuna.trial import FrozenTrial, TrialState
    from sqlalchemy.engine import URL
    from sqlalchemy.exc import SQLAlchemyError
except ImportError:
    raise CompetitorError("A sweep needs packages: pip install optuna tomli-w matplotlib") from None

DATABASE, RESULT, BEST = "sweep.db", "result.json", "best.toml"
NAME = "sweep"
KEPT = 75.0  # a trial goes on while it would be among this percentage of the completed ones
FIRST_TRIALS = 3  # which complete before any is stopped
RANDOM_TRIALS = 8
MOST_ENQUEUED = 100


class Study:
    def __init__(self, folder: Path, space: Space, seed: int = 0) -> None:
        self.folder, self.space = folder, space
        url = URL.create("sqlite", database=os.path.abspath(folder / DATABASE))
        self._storage = optuna.storages.RDBStorage(url.render_as_string())
        self.optuna = optuna.create_study(
            storage=self._storage,
            study_name=NAME,
            direction="maximize",
            pruner=optuna.pruners.PercentilePruner(KEPT, FIRST_TRIALS),
            load_if_exists=True,
        )
        # A resumed sweep must not draw the same first points again.
        start = random.Random(f"{seed} {len(self.trials())}").getrandbits(32)
        first = min(RANDOM_TRIALS, max((space.settings.trials or 10_000) // 2, 1))
        self.optuna.sampler = optuna.samplers.TPESampler(n_startup_trials=first, seed=start)

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self.optuna.get_trials(deepcopy=False, states=states or None)

    @property
    def begun(self) -> int:
        return len(self.trials()) - len(self.trials(TrialState.WAITING))

    def enqueue_grid(self) -> None:
        """Where the trials are enough for every combination, each comes once before any repeat."""
        for params in self.space.grid(self.space.settings.trials or MOST_ENQUEUED):
            self.optuna.enqueue_trial(params, skip_if_exists=True)

    def ask(self) -> Trial:
        return self._settled(self.optuna.ask())

    def unfinished(self) -> list[Trial]:
        running = self.trials(TrialState.RUNNING)
        return [self._settled(Trial(self.optuna, trial._trial_id)) for trial in running]

    def _settled(self, trial: Trial) -> Trial:
        for name, one in self.space.varied.items():
            if isinstance(one, Choice):
                trial.suggest_categorical(name, one.examples)
            elif one.whole:
                trial.suggest_int(
                    name, int(one.low), int(one.high), step=int(one.step or 1), log=one.log
                )
            else:
                trial.suggest_float(name, one.low, one.high, step=one.step, log=one.log)
        return trial

    def repeats(self, trial: Trial) -> int:
        """How many earlier trials had its parameters."""
        return sum(other.params == trial.params for other in self.trials()[: trial.number])

    def best(self, count: int) -> list[FrozenTrial]:
        """Of different parameters, by the mean of all trials that had them."""
        same: dict[str, list[FrozenTrial]] = {}
        for trial in self.trials(TrialState.COMPLETE):
            same.setdefault(json.dumps(trial.params, sort_keys=True), []).append(trial)
        ranked = sorted(same.values(), key=lambda ts: -sum(t.value or 0 for t in ts) / len(ts))
        return [trials[0] for trials in ranked[:count]]

    def importances(self) -> dict[str, float]:
        """Shares, by PED-ANOVA (arXiv 2304.10255). A trial that was stopped counts as the worst."""
        whole = self.trials(TrialState.COMPLETE)
        if len({trial.value for trial in whole}) < 2:
            return {}
        worst = min(trial.value or 0 for trial in whole)
        copy = optuna.create_study(direction="maximize")
        for trial in self.trials(TrialState.COMPLETE, TrialState.PRUNED):
            value = trial.value if trial.state == TrialState.COMPLETE else worst
            known: dict[str, Any] = {"params": trial.params, "distributions": trial.distributions}
            copy.add_trial(optuna.trial.create_trial(value=value, **known))
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
        return optuna.importance.get_param_importances(copy, evaluator=evaluator)

    def name_best(self, table: dict[str, Any]) -> None:
        text = tomli_w.dumps({name.replace("_", "-"): value for name, value in table.items()})
        storage.replace(self.folder / BEST, text.encode())

    def close(self) -> None:
        self._storage.remove_session()
        self._storage.engine.dispose()


def read_file(folder: Path) -> dict[str, Any]:
    with storage.reading(
        folder / SWEEP, RunError, "Delete it, and give the sweep's command again."
    ):
        return storage.read_json(folder / SWEEP, "sweep")


@contextmanager
def open_study(folder: Path, space: Space, seed: int = 0) -> Iterator[Study]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with closing(Study(folder, space, seed)) as study:
            yield study
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = str(getattr(error, "orig", None) or error).partition("\n")[0]
        raise RunError(
            f"Cannot use {folder / DATABASE}: {cause}. Restore it, or make room."
        ) from None
    finally:
        optuna.logging.set_verbosity(verbosity)
