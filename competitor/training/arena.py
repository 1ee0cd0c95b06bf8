"""Simulators on which policies play whole episodes, outside any run."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from competitor.errors import CompetitorError
from competitor.policy.ace import Ensemble
from competitor.policy.pipeline import Pipeline
from competitor.training.choice import Choice
from competitor.training.crew import Crew
from competitor.training.leases import Leases
from competitor.training.trial import Trial
from envfarm import limits
from envfarm.address import Farms
from envfarm.keys import KeyFile

PATIENCE_SECONDS = 10.0  # with no simulator at all
MAX_EPISODES = 1_000_000


class Arena:
    def __init__(self, crew: Crew) -> None:
        self._crew = crew

    def play(self, policy: Ensemble, seeds: Sequence[int]) -> Trial:
        crew, trial, served = self._crew, Trial(policy, seeds), time.monotonic()
        while not trial.over:
            for lane in crew.free:
                if job := trial.next_job():
                    crew.submit(lane, job)
            for done in crew.finished(0.1):
                trial.record(done)
            if not (trouble := crew.trouble):
                served = time.monotonic()
            elif time.monotonic() - served > PATIENCE_SECONDS:
                raise CompetitorError(f"No simulator is left to play on. {trouble}")
        return trial


@contextmanager
def open_arena(
    choice: Choice,
    pipeline: Pipeline,
    episodes: int,
    farm: Farms | None = None,
    key_file: KeyFile = None,
    workers: int | None = None,
    allow_mismatch: bool = False,
) -> Iterator[Arena]:
    """Lease the chosen agent's env, no more of them than a trial has `episodes`."""
    task = choice.task
    workers = workers or (None if farm else min(limits.cores(), episodes))
    with Leases(
        task, farm, key_file, workers, choice.home, choice.step_timeout, allow_mismatch
    ) as leases:
        envs = leases.take(episodes)
        with Crew(envs, len(envs), leases, pipeline, task.frame_limit) as crew:
            yield Arena(crew)
