"""Compare one actor with ensembles of the last ten snapshots, at several stopping points of a run.

The comparison is that of arXiv 1712.08987, with the other votes beside it.
"""

import statistics
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import measuring
import numpy as np

import competitor
from competitor.config.settings import RunSettings
from competitor.ensembles.assembly import Candidate, select
from competitor.evaluation.arena import Arena, open_arena
from competitor.evaluation.trial import Trial
from competitor.policy.ace import VOTES, Ensemble
from competitor.rollout.bout import FELL
from competitor.runs.choice import choose

SEED = 31
SNAPSHOT_STEPS = 2500
STOPS = (40_000, 50_000, 60_000, 70_000, 80_000)
MEMBERS = 10


def forms(run: competitor.Run, stop: int) -> dict[str, Ensemble]:
    steps = [step for step in run.snapshots if step < stop + SNAPSHOT_STEPS / 2][-MEMBERS:]
    *older, latest = members = [run.agent(step).policy.members[0] for step in steps]
    voiceless = [replace(member, critic={}) for member in older]
    return {
        "one actor": Ensemble([latest]),
        "ten actors, one critic": Ensemble([*voiceless, latest]),
        **{f"ten by ten, {vote}": Ensemble(members, vote) for vote in VOTES},
    }


def play(arena: Arena, policy: Ensemble, seeds: range) -> dict[str, float]:
    ends = arena.play(policy, seeds).episodes.values()
    return {
        "mean": statistics.fmean(end.real_return for end in ends),
        "falls": sum(end.end == FELL for end in ends),
    }


class Remembering(Arena):
    """Stopping points share snapshots, and each need be validated only once."""

    def __init__(self, arena: Arena) -> None:
        self._arena = arena
        self._trials: dict[tuple[object, ...], Trial] = {}

    def play(self, policy: Ensemble, seeds: Sequence[int]) -> Trial:
        key = seeds, policy.vote, *(member.step for member in policy.members)
        if key not in self._trials:
            self._trials[key] = self._arena.play(policy, seeds)
        return self._trials[key]


def play_chosen(arena: Arena, ten: Ensemble, vote: str, seeds: range) -> dict[str, float]:
    """What `competitor ensemble` makes of the same ten snapshots."""
    candidates = [Candidate("", member) for member in ten.members]
    policy, _ = select(arena, candidates, MEMBERS, vote, 5, lambda line: None)
    return play(arena, policy, seeds) | {"actors": policy.actors}


def decision_microseconds(run: competitor.Run) -> dict[str, float]:
    """From a raw observation to the env's action. Forms take turns, to share any disturbance."""
    pipeline = replace(run.pipeline, skip=1)
    observation = np.zeros(pipeline.layout.size, np.float32)
    agents = {
        name: competitor.Agent(pipeline, policy, run.task)
        for name, policy in forms(run, STOPS[-1]).items()
    }
    times: dict[str, list[float]] = {name: [] for name in agents}
    for _ in range(30):
        for name, agent in agents.items():
            start = time.perf_counter()
            for _ in range(100):
                agent.act(observation)
            times[name].append((time.perf_counter() - start) / 100 * 1e6)
    return {name: statistics.median(values) for name, values in times.items()}


def compare(results: measuring.Results, task: str, folder: Path, episodes: int, vote: str) -> None:
    words = "--seed", SEED, "--steps", STOPS[-1], "--snapshot-interval", SNAPSHOT_STEPS
    unvalidated = "--ace", 0, "--validate-episodes", 0, "--validate-interval", STOPS[-1]
    job = measuring.env_id(task), folder / task, *words, *unvalidated
    results.once(f"{task}/training seconds", measuring.train_afresh, *job)
    run = competitor.Run(folder / task)
    scores: dict[str, list[dict[str, float]]] = {}
    with open_arena(choose(run, None, None, None), run.pipeline, episodes) as arena:
        remembering = Remembering(arena)
        for i, stop in enumerate(STOPS):
            seeds = range(i * episodes, (i + 1) * episodes)
            for name, policy in forms(run, stop).items():
                score = results.once(f"{task}/{stop}/{name}/{episodes}", play, arena, policy, seeds)
                scores.setdefault(name, []).append(score)
            name = f"chosen, {vote}"
            choice = remembering, forms(run, stop)["ten by ten, mean"], vote, seeds
            score = results.once(f"{task}/{stop}/{name}/{episodes}", play_chosen, *choice)
            scores.setdefault(name, []).append(score)
    times = results.once(f"{task}/decision microseconds", decision_microseconds, run)
    for name, row in scores.items():
        mean = statistics.fmean(score["mean"] for score in row)
        falls = statistics.fmean(score["falls"] for score in row) * 100 / episodes
        cost = f"{times[name]:6.0f} us" if name in times else ""
        print(f"{task:9}{name:24}{mean:6.0f}{falls:5.0f} falls in 100{cost}")


def main() -> None:
    parser = measuring.parser(__doc__, "ace")
    parser.add_argument("--episodes", type=int, default=20, help="at each of five stopping points")
    parser.add_argument("--vote", choices=VOTES, default=RunSettings.vote, help="of the chosen")
    options = parser.parse_args()
    results = measuring.Results(options.out)
    for task in ("Hopper", "Walker2D"):
        compare(results, task, options.out, options.episodes, options.vote)


if __name__ == "__main__":
    main()
