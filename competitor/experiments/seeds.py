"""`train --seeds N`: the same run on several seeds, in one folder."""

import os
import shlex
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from competitor import storage
from competitor.config.config import OPTIONS
from competitor.config.request import Place, Request
from competitor.errors import CompetitorError, RunError, SettingsError
from competitor.experiments.errand import Errand, request_of
from competitor.experiments.pool import LocalPool
from competitor.experiments.survey import GROUP
from competitor.figures import short
from competitor.monitoring.progress import LINE_SECONDS, say
from competitor.monitoring.stopping import Signals
from competitor.runs.lock import lock
from competitor.runs.run import Run
from competitor.settings import number
from competitor.tagged import tagged, untagged
from competitor.training.plan import plan


def is_group(path: Place | None) -> bool:
    return path is not None and os.path.isfile(os.path.join(path, GROUP))


def train_seeds(
    env: str | None = None,
    out: Place | None = None,
    *,
    config: Place | None = None,
    quiet: bool = False,
    **options: Any,
) -> list[Run]:
    """Train `seeds` runs in `out`/seed-K, from `seed` upwards. The same call carries them on.

    The other options are those of `train`, but for callbacks.
    """
    flags = {name: options.pop(name) for name in OPTIONS if name in options}
    request = Request.of(config, flags | {"env": env, "out": out}, options)
    if not (place := request.resume or request.out):
        raise SettingsError("Give an env's id and --out DIR, or --resume DIR.")
    folder, group = Path(place), _group(request, Path(place))
    options = untagged(group["options"])
    first = number("--seed", options.get("seed", 0), int, 0)
    errands = [
        Errand(os.path.abspath(folder / f"seed-{seed}"), options | {"seed": seed})
        for seed in range(first, first + group["seeds"])
    ]
    for errand in errands:  # so that nothing starts, or is stored, unless all can
        plan(request_of(errand))
    with lock(folder):
        storage.write_json(folder / GROUP, "group", group)
        with Signals() as signals:
            failures = _train(errands, group["home"], signals, quiet)
        if not any(errand.begun for errand in errands) and not signals.number:
            (folder / GROUP).unlink()  # so that other settings may take its place
    again = f"Resume with:\n  competitor train --resume {shlex.quote(str(folder))}"
    if signals.number:
        say(farewell := f"Saved every seed. {again}", quiet)
        signals.pass_on(farewell)
    if failures:
        raise CompetitorError(" ".join(f"{', '.join(s)}: {text}" for text, s in failures.items()))
    say(f"See them with: competitor runs {shlex.quote(str(folder))}", quiet)
    return [Run(folder / Path(errand.path).name) for errand in errands]


def _group(request: Request, folder: Path) -> dict[str, Any]:
    old: dict[str, Any] = {"options": {}, "home": os.getcwd()}
    if is_group(folder):
        with storage.reading(folder / GROUP, RunError, "Delete it, and give the first command."):
            old = storage.read_json(folder / GROUP, "group")
    elif request.resume:
        raise RunError(f"{folder} is no group of seeds. Leave --seeds out, or give a new --out.")
    elif folder.exists() and (
        not folder.is_dir() or any(not n.startswith(("seed-", "lock")) for n in os.listdir(folder))
    ):
        raise RunError(f"{folder} exists, and is no group of seeds. Choose another --out.")
    if not (seeds := request.seeds or old.get("seeds")):
        raise SettingsError("Say how many runs to train, with --seeds N.")
    options = old["options"] | tagged(request.options())
    return {"seeds": seeds, "options": options, "home": old["home"]}


def _train(errands: list[Errand], home: str, signals: Signals, quiet: bool) -> dict[str, list[str]]:
    """Returns what went wrong, and for which."""
    waiting = deque(errand for errand in errands if not errand.is_done())
    failures: dict[str, list[str]] = {}
    if not waiting:
        say("Every seed has finished.", quiet)
        return failures
    with LocalPool(errands[0].options, len(errands), home) as pool:
        say(f"Training {len(waiting)} seeds, {min(pool.size, len(waiting))} at a time.", quiet)
        busy: list[Errand] = []
        said = time.monotonic()
        while (waiting or busy) and not signals.number:
            while waiting and len(busy) < pool.size:
                busy.append(waiting.popleft())
                pool.submit(busy[-1])
            for errand, failure in pool.finished(0.2):
                busy.remove(errand)
                if failure:
                    failures.setdefault(failure.text, []).append(Path(errand.path).name)
                if errand.begun:
                    say(_line(errand), quiet)
                elif not any(other.begun for other in errands):
                    waiting.clear()  # which would fail alike
            if time.monotonic() - said > LINE_SECONDS:
                said = time.monotonic()
                with suppress(RunError):  # of one that is only starting
                    say("; ".join(map(_line, busy)), quiet)
    return failures


def _line(errand: Errand) -> str:
    s = Run(errand.path).status()
    best = "" if s.get("best_score") is None else f", best {short(s['best_score'])}"
    return f"{Path(errand.path).name}: {s['state']} at step {s['steps']}{best}"
