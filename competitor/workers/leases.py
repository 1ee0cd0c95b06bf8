"""Gets simulators for a task, from the farms named or from an embedded farm."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any, Self
from weakref import WeakSet

from competitor.config.request import is_embedded
from competitor.policy.pipeline import Pipeline
from competitor.policy.task import Task
from competitor.rollout.fit import check_fit
from envfarm import limits
from envfarm.client.farmer import Farmer, Full
from envfarm.client.lease import LeasedEnv
from envfarm.embedded import EmbeddedFarm
from envfarm.envs import handed, ids
from envfarm.errors import EnvfarmError, Mismatch
from envfarm.net.address import Address, Farms
from envfarm.net.fingerprint import Fingerprint
from envfarm.net.keys import KeyFile

WAIT_SECONDS = 3.0  # for a first slot, which a client that just died may still hold
_TRAINED_ON = "the one that the run was trained on"


class NoSlot(EnvfarmError):
    """Farms answer, but all are full."""


class Leases:
    """An embedded farm starts in the background on construction, in the working folder `home`.

    `recycling` is for that farm. Every lease ends with the `with` block.
    """

    def __init__(
        self,
        task: Task,
        farm: Farms | None,
        key_file: KeyFile,
        workers: int | None,
        home: str | None = None,
        step_timeout: float = limits.STEP_TIMEOUT,
        allow_mismatch: bool = False,
        **recycling: Any,
    ) -> None:
        self.most = workers or limits.MAX_WORKERS
        self._request: dict[str, Any] = {"id": task.id, "args": task.args}
        self._allow_mismatch = allow_mismatch
        self._pipeline: Pipeline | None = None
        self._envs: WeakSet[LeasedEnv] = WeakSet()
        self._held = ExitStack()
        self._embedded = None
        if farm and not is_embedded(farm):
            for code in filter(handed.is_handed, (task.id, *task.wrappers)):
                raise EnvfarmError(
                    f"A farm runs only the code that it was started with, and {ids.split(code)[1]} "
                    "exists only in this program. Put it in a file, and name it as file.py:name "
                    "here and to the farm."
                )
            self.farmer = Farmer(farm, key_file, allow_mismatch=allow_mismatch)
        else:
            self.most = min(workers or limits.cores(), limits.MAX_CAPACITY)
            folder = home if home and os.path.isdir(home) else None
            self._embedded = self._held.enter_context(
                EmbeddedFarm(task.id, task.args, self.most, step_timeout, folder, **recycling)
            )

    def take(
        self, most: int = limits.MAX_WORKERS, expected: Fingerprint | None = None
    ) -> list[LeasedEnv]:
        """What is free now, up to the workers allowed: one at least, or else an error."""
        if self._embedded:
            self.farmer = self._embedded.farmer(allow_mismatch=self._allow_mismatch)
        if expected or self._embedded:  # which needs no comparing with this machine's copy
            self.farmer.expect(self._request, expected or {}, _TRAINED_ON)
        first = self.acquire(WAIT_SECONDS)
        if not first:
            raise NoSlot(f"{first} Wait for a slot, or start it with a larger --capacity.")
        self._envs.add(first)
        if expected:  # which may leave parts open, where the farms must still agree
            self.farmer.expect(self._request, first.fingerprint, _TRAINED_ON)
        if (further := min(self.most, most) - 1) == 0:
            return [first]
        farms = self.farmer.plan(further + 1)
        if len(farms) > further:  # the first lease has had its farm's turn
            farms.remove(first.address if first.address in farms else farms[-1])
        with ThreadPoolExecutor(32) as threads:
            return [first, *filter(None, threads.map(self._try, farms))]

    def acquire(self, timeout: float = 0) -> LeasedEnv | Full:
        return self.farmer.acq_env(self._request["id"], args=self._request["args"], timeout=timeout)

    def require(self, pipeline: Pipeline, envs: list[LeasedEnv]) -> None:
        """These, and all later leases, must be able to play through `pipeline`."""
        self._pipeline = pipeline
        for env in envs:
            self._check(env)

    def lease_from(self, farm: Address) -> LeasedEnv | None:
        if env := self.farmer.lease_from(farm, self._request):
            self._envs.add(env)
            with ExitStack() as unless_it_fits:
                unless_it_fits.callback(env.rel)
                self._check(env)
                unless_it_fits.pop_all()
        return env

    def _try(self, farm: Address) -> LeasedEnv | None:
        try:
            return self.lease_from(farm)
        except Mismatch:
            raise
        except EnvfarmError:  # the recruiter tries again, and says why if it must
            return None

    def _check(self, env: LeasedEnv) -> None:
        if self._pipeline:
            if "rollout" not in env.programs:
                raise Mismatch(
                    f"The farm at {env.farm} cannot run this release's program `rollout`. Install "
                    "the same version of competitor there, and allow it if the farm has --program."
                )
            check_fit(self._pipeline, env.example_observation, env.action_space)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._held, suppress(RuntimeError):  # a lease that arrives now lets itself go
            for env in list(self._envs):
                env.hang_up()
