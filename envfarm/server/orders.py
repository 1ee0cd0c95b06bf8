"""What an operator asks of a farm, however it is started."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from envfarm import limits
from envfarm.errors import NeedsArguments
from envfarm.net.address import DEFAULT_PORT, Address

if TYPE_CHECKING:
    from envfarm.server.farm import Farm


@dataclass(frozen=True)
class Orders:
    """Each field is the option of `envfarm serve` that has its name."""

    env: list[str]
    capacity: int | None = None  # None for the cores
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    env_args: dict[str, Any] = field(default_factory=dict)
    allow_args: list[str] | None = None
    program: list[str] | None = None
    step_timeout: float = limits.STEP_TIMEOUT
    lease_timeout: float = limits.LEASE_TIMEOUT
    recycle_memory: float | None = None  # None for a share of the machine's, and 0 for no limit
    recycle_steps: int | None = None
    recycle_episodes: int | None = None
    verbose: bool = False
    wrapper: list[str] = field(default_factory=list)

    @contextmanager
    def open(
        self,
        key: bytes | None,
        waits: Callable[[NeedsArguments], None],
        parcel: dict[str, bytes] | None = None,
    ) -> Iterator["Farm"]:
        """A warm farm, ready to `serve`. `waits` hears of each env that needs arguments."""
        from envfarm.server.farm import Farm  # NumPy and Pyro, which `--help` does without
        from envfarm.server.pool import Pool
        from envfarm.server.wear import Wear, default_growth

        capacity = self.capacity or min(limits.cores(), limits.MAX_CAPACITY)
        growth = default_growth(capacity) if self.recycle_memory is None else self.recycle_memory
        wear = Wear(growth, self.recycle_steps, self.recycle_episodes)
        pool = Pool(capacity, self.step_timeout, self.verbose, wear, self.program)
        pool.terms.parcel = parcel or {}
        address = Address(self.host.strip("[]"), self.port)
        with Farm(
            self.env,
            pool,
            address,
            key,
            self.lease_timeout,
            self.env_args,
            self.allow_args,
            self.wrapper,
        ) as farm:
            for error in pool.warm(farm.env_ids, self.env_args):
                waits(error)
            yield farm
