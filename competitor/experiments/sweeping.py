"""`competitor sweep`: searches settings, and names the best after running it on fresh seeds."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from competitor import storage
from competitor.config.request import Place, Request
from competitor.errors import CompetitorError, RunError
from competitor.experiments import evidence, survey
from competitor.experiments.pool import LocalPool, Pool
from competitor.experiments.search import BASE, Search
from competitor.experiments.space import Space
from competitor.experiments.study import DATABASE, RESULT, Study, open_study, read_file
from competitor.monitoring.progress import say
from competitor.monitoring.stopping import Signals
from competitor.runs.lock import lock
from competitor.settings import read_config
from competitor.tagged import tagged, untagged
from envfarm.commandline import printable
from envfarm.net.address import Farms
from envfarm.net.keys import KeyFile

_MOVABLE = ("farm", "key_file", "allow_mismatch", "track", "checkpoint_seconds")


def sweep(
    file: Place,
    out: Place,
    *,
    farm: Farms | None = None,
    key_file: KeyFile = None,
    allow_mismatch: bool | None = None,
    ray: str | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Search as the TOML `file` says, in the folder `out`. The same call carries a sweep on.

    Returns the `winner`, its `settings`, the `verdict` on it, and the `finals`.
    """
    table, folder = read_config(file), Path(out)
    space = Space(table)
    flags = {"farm": farm or None, "key_file": key_file, "allow_mismatch": allow_mismatch}
    options = Request.of(space.base, flags, {}).options()
    stored = tagged(table)
    _home(folder, space)  # before the lock leaves a file there
    with lock(folder):
        home = _home(folder, space, clear=True)
        storage.write_json(folder / survey.SWEEP, "sweep", {"table": stored, "home": home})
        s = space.settings
        runs = max(s.trials or 10_000, (s.finalists + 1) * s.final_seeds)
        with (
            open_study(folder, space, options.get("seed", 0)) as study,
            _pool(ray, options, runs, home) as pool,
            Signals() as signals,
        ):
            tell = partial(_tell, quiet)
            tell(f"Sweeping {options['env']} in {folder}, {pool.size} runs at a time.")
            search = Search(study, pool, flags, signals, tell)
            search.trials()
            if not (signals.number or study.best(1)):
                raise CompetitorError(
                    "Every trial diverged, failed or fell short of its last stage. Give other "
                    "ranges, and a new --out."
                )
            finals = {} if signals.number else search.finals()
            result = {} if signals.number else _conclude(study, finals)
    if signals.number:
        say(farewell := "Saved. The same command carries the sweep on.", quiet)
        signals.pass_on(farewell)
    return result


def _tell(quiet: bool, text: str) -> None:
    say(printable(text), quiet)


def _pool(
    ray: str | None, options: Mapping[str, Any], runs: int, home: str
) -> AbstractContextManager[Pool]:
    if ray is None:
        return LocalPool(options, runs, home)
    from competitor.experiments.cluster import ray_pool

    return ray_pool(ray, options, runs, home)


def _home(folder: Path, space: Space, clear: bool = False) -> str:
    """The working folder in which the sweep began. Refuses a folder that holds anything else."""
    if not (folder / survey.SWEEP).exists():
        ours = {"lock", survey.SWEEP + storage.PARTIAL}
        used = folder.exists() and (not folder.is_dir() or set(os.listdir(folder)) - ours)
        if used and not (folder / DATABASE).exists():
            raise RunError(f"{folder} exists, and is no sweep. Choose another --out.")
        return os.getcwd()
    old = read_file(folder)
    before = Space(untagged(old["table"]))
    if changed := survey.differing([_essence(before), _essence(space)], _MOVABLE):
        if survey.find(folder):
            raise RunError(
                f"{folder} holds a sweep with another {', '.join(changed)}. Only its trials, "
                "time-limit and finals may change. Undo that, or choose another --out."
            )
        if clear:  # no trial of it ever started
            (folder / DATABASE).unlink(missing_ok=True)
        return os.getcwd()
    return old["home"]


def _essence(space: Space) -> dict[str, Any]:
    varied = {f"range of {name}": repr(one) for name, one in space.varied.items()}
    return space.base | varied | {"number of seeds": space.settings.seeds}


def _conclude(study: Study, finals: dict[str, dict[str, Any]]) -> dict[str, Any]:
    known = [score for one in finals.values() for score in one["scores"] if score is not None]
    if not known:
        raise CompetitorError(
            "Every run of the finals failed. Mend that, and give the same command."
        )
    # A run that failed counts as the worst of all.
    scores = {n: [min(known) if s is None else s for s in f["scores"]] for n, f in finals.items()}
    tried = [name for name in finals if name != BASE]
    winner = max(
        tried, key=lambda name: (-finals[name]["scores"].count(None), evidence.iqm(scores[name]))
    )
    pair = {name: scores[name] for name in (winner, BASE)}
    ahead = evidence.iqm(scores[winner]) >= evidence.iqm(scores[BASE])
    # A trial was chosen among several on these same scores, so it must pass a stricter test.
    verdict = evidence.judge(pair, evidence.LEVEL / len(tried) if ahead else evidence.LEVEL)
    winner = winner if ahead else BASE
    table = study.space.table(finals[winner]["params"])
    study.name_best(table)
    rows = {
        name: {
            "settings": study.space.values(one["params"]),
            "scores": one["scores"],
            "iqm": evidence.iqm(scores[name]),
            "interval": evidence.interval(scores[name]),
        }
        for name, one in finals.items()
    }
    result = {"winner": winner, "settings": rows[winner]["settings"], "verdict": verdict.text}
    storage.write_json(study.folder / RESULT, "sweep result", result := result | {"finals": rows})
    return result
