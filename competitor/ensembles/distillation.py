"""Distils an ensemble into one small actor, by DAgger (arXiv 1011.0686).

The student drives after the first round, so that it is taught where its own mistakes lead.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from competitor.errors import AgentError
from competitor.evaluation.arena import MAX_EPISODES, Arena, open_arena
from competitor.evaluation.trial import TRAINING_SEEDS, validation_seeds
from competitor.learners import devices
from competitor.learners.imitation import Student
from competitor.policy.ace import Ensemble, Member
from competitor.policy.spec import Perceptron
from competitor.runs.agent import Agent
from competitor.runs.choice import choose
from competitor.runs.run import Run
from competitor.settings import number
from envfarm.net.address import Farms
from envfarm.net.keys import KeyFile

ROUNDS = 5
NOISE = 0.1  # on the driver's actions
STEPS_AN_UPDATE = 3


def distill(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    hidden: int = 64,
    steps: int = 30_000,
    episodes: int = 20,
    seed: int = 0,
    pick: str | int | None = None,
    env: Any = None,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Any = None,
    farm: Farms | None = None,
    key_file: KeyFile = None,
    workers: int | None = None,
    allow_mismatch: bool = False,
    say: Callable[[str], None] = lambda line: None,
) -> dict[str, Any]:
    """Write the student to the new file `out`. A run stands for its ensemble, unless `pick`.

    `before` and `after` are mean returns on the seeds from `seed`, which nothing was chosen by.
    """
    hidden = number("--hidden", hidden, int, 1, 4096)
    steps = number("--steps", steps, int, ROUNDS, 10**7)
    episodes = number("--episodes", episodes, int, 1, MAX_EPISODES)
    seed = number("--seed", seed, int, 0, 2**62)
    if os.path.lexists(out):
        raise AgentError(f"{out} exists already. Choose another --out, or remove it.")
    Path(out).parent.mkdir(parents=True, exist_ok=True)  # or fail now, and not after the teaching
    if pick is None and os.path.isdir(source) and Run(source).agent_path("ensemble").exists():
        pick = "ensemble"
    choice = choose(source, pick, env, env_args, wrappers, whole=True)
    teacher = choice.agent
    if teacher.pipeline.pixels:
        raise AgentError("A student has no encoder, so it cannot learn from pictures. Use --pick.")
    say(f"Took {choice.label}.")
    places = farm, key_file, workers, allow_mismatch
    with (
        open_arena(choice, teacher.pipeline, max(episodes, 8), *places) as arena,
        devices.threads(1),
    ):
        student, score = _teach(arena, teacher, hidden, steps, seed, say)
        Agent(teacher.pipeline, student, choice.task, score).save(out)
        trials = [arena.play(p, range(seed, seed + episodes)) for p in (teacher.policy, student)]
    return {
        "agent": choice.label,
        "out": os.fspath(out),
        "episodes": episodes,
        **{
            name: {"mean": trial.score, "falls": trial.falls, "weights": _weights(trial.policy)}
            for name, trial in zip(("before", "after"), trials, strict=True)
        },
    }


def _teach(
    arena: Arena, teacher: Agent, hidden: int, steps: int, seed: int, say: Callable[[str], None]
) -> tuple[Ensemble, float | None]:
    pipeline, newest = teacher.pipeline, teacher.policy.members[-1]
    rng = np.random.default_rng(seed)
    sizes = pipeline.size * pipeline.window, hidden, hidden, pipeline.scale.size
    student = Student(Perceptron(sizes, layer_norm=True), seed)
    seen, taught = torch.empty(0, sizes[0]), torch.empty(0, sizes[-1])
    driver, students = teacher.policy, []
    for turn in range(1, ROUNDS + 1):
        first_seed = int(rng.integers(TRAINING_SEEDS[0], TRAINING_SEEDS[1] - steps))
        windows = arena.watch(driver, steps // ROUNDS, first_seed, NOISE)
        seen = torch.cat([seen, torch.tensor(newest.normaliser(windows)).flatten(1)])
        taught = torch.cat([taught, torch.tensor(np.array([teacher.policy(w) for w in windows]))])
        updates = max(steps // ROUNDS // STEPS_AN_UPDATE, 100)
        actor = student.fit(seen, taught, updates, 3e-3)
        driver = Ensemble([Member(newest.normaliser, actor, step=newest.step)])
        students.append((driver, score := arena.play(driver, validation_seeds(5)).score))
        say(
            f"Round {turn} of {ROUNDS}: validation {'faulted' if score is None else f'{score:.5g}'}"
        )
    return max(reversed(students), key=lambda pair: -np.inf if pair[1] is None else pair[1])


def _weights(policy: Ensemble) -> int:
    used = [weights for m in policy.members for weights in (m.actor, m.shared)]
    used += [m.critic for m in policy.members if policy.critics]
    return sum(array.size for weights in used for array in weights.values())
