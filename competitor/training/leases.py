"""Gets simulators for a task, from the farms named or from an embedded farm."""

import os
from contextlib import ExitStack
from typing import Self

from competitor.policy.agent import Task
from envfarm import limits
from envfarm.address import Farms
from envfarm.embedded import EmbeddedFarm
from envfarm.errors import EnvfarmError
from envfarm.farmer import Farmer, Full
from envfarm.keys import KeyFile
from envfarm.lease import LeasedEnv

EMBEDDED = "embedded"  # as a farm's name
WAIT_SECONDS = 3.0  # for a first slot, which a client that just died may still hold


def is_embedded(farm: Farms | None) -> bool:
    return not farm or farm in (EMBEDDED, [EMBEDDED])


class Leases:
    """An embedded farm starts in the background on construction, in the working folder `home`."""

    def __init__(
        self,
        task: Task,
        farm: Farms | None,
        key_file: KeyFile,
        workers: int | None,
        home: str | None = None,
        step_timeout: float = limits.STEP_TIMEOUT,
    ) -> None:
        self._task = task
        self._workers = workers
        self._held = ExitStack()
        self._embedded = None
        if farm and not is_embedded(farm):
            self._farmer = Farmer(farm, key_file)
        else:
            self._workers = workers or min(limits.cores(), limits.MAX_CAPACITY)
            folder = home if home and os.path.isdir(home) else None
            self._embedded = self._held.enter_context(
                EmbeddedFarm(task.id, task.args, self._workers, step_timeout, folder)
            )

    def take(self, most: int = limits.MAX_CAPACITY) -> list[LeasedEnv]:
        """What is free now, up to the workers allowed: one at least, or else an error."""
        if self._embedded:
            self._farmer = self._embedded.farmer()
        first = self.acquire(WAIT_SECONDS)
        if not first:
            raise EnvfarmError(f"{first} Wait for a slot, or start it with a larger --capacity.")
        envs = [first]
        self._held.callback(first.hang_up)
        while len(envs) < min(self._workers or most, most) and (env := self.acquire()):
            envs.append(env)
            self._held.callback(env.hang_up)
        return envs

    def acquire(self, timeout: float = 0) -> LeasedEnv | Full:
        return self._farmer.acq_env(self._task.id, args=self._task.args, timeout=timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()
