"""The client: leases envs from one farm or several."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

from envfarm import address, ids, keys
from envfarm.address import Address, Farms
from envfarm.errors import EnvfarmError, FarmUnreachable, KeyRefused, UnknownEnv
from envfarm.lease import LeasedEnv
from envfarm.slot import START_SECONDS
from envfarm.transport import HANDSHAKE_SECONDS, Connection

_POLL_SECONDS = 0.1
_SHUN_SECONDS = 30.0  # how long a farm that did not answer is passed over, while others do


@dataclass(frozen=True)
class Full:
    """The falsy answer when farms were reached, but none has a free slot."""

    farms: tuple[str, ...]

    def __bool__(self) -> Literal[False]:
        return False

    def __str__(self) -> str:
        return f"The farm is full: every slot at {', '.join(self.farms)} is leased."

    def __enter__(self) -> NoReturn:
        raise EnvfarmError(f"{self} Pass `timeout=` to wait for one.")

    def __exit__(self, *_: object) -> None: ...


class Farmer:
    """`farms` is HOST[:PORT], a list of them, or the path of a file with one on each line."""

    def __init__(
        self,
        farms: Farms = "127.0.0.1",
        key_file: keys.KeyFile = None,
        *,
        key: bytes | None = None,
    ) -> None:
        self.addresses = address.resolve(farms)
        self._key = key or keys.read(key_file)
        self._turn = 0
        self._shunned_until: dict[Address, float] = {}

    def acq_env(
        self,
        env_id: str | None = None,
        *,
        timeout: float = 0,
        args: Mapping[str, Any] | None = None,
    ) -> LeasedEnv | Full:
        """Lease an env built with `args`, from each farm in turn.

        If no slot comes free within `timeout` seconds the answer is falsy. If no farm can be
        reached, that is `FarmUnreachable`. The id may be left out when the farms host only one.
        """
        request = {"id": env_id or self._only_id(), "args": dict(args or {})}
        deadline = time.monotonic() + timeout
        while not (env := self._try_all(request)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return env

    def status(self) -> list[dict[str, Any]]:
        """For each farm its `farm` address, then `envs`, `capacity` and `leased`, or `error`."""
        return [
            {"farm": str(farm), **({"error": str(got)} if isinstance(got, Exception) else got)}
            for farm, got in zip(self.addresses, self._ask_all(), strict=True)
        ]

    def _ask_all(self) -> list[Any]:
        def ask(farm: Address) -> Any:
            try:
                with closing(Connection(farm, self._key)) as connection:
                    return connection.call("status", None, HANDSHAKE_SECONDS)
            except EnvfarmError as error:
                return error

        with ThreadPoolExecutor(32) as threads:
            return list(threads.map(ask, self.addresses))

    def _only_id(self) -> str:
        answers = self._ask_all()
        hosted = {env_id for got in answers if isinstance(got, dict) for env_id in got["envs"]}
        if not hosted:
            raise _most_telling(answers)
        return ids.among(None, sorted(hosted))

    def _try_all(self, request: dict[str, Any]) -> LeasedEnv | Full:
        farms = self.addresses[self._turn :] + self.addresses[: self._turn]
        now = time.monotonic()
        shunned = {farm for farm in farms if self._shunned_until.get(farm, 0) > now}
        full: list[str] = []
        failures: list[EnvfarmError] = []
        for farm in sorted(farms, key=shunned.__contains__):
            if full and farm in shunned:
                break
            try:
                if env := self._try(farm, request):
                    self._turn = (self.addresses.index(farm) + 1) % len(farms)
                    return env
                full.append(str(farm))
            except EnvfarmError as error:
                failures.append(error)
                # A refusal comes at once and costs nothing to repeat; silence does.
                if time.monotonic() - now > HANDSHAKE_SECONDS / 2:
                    self._shunned_until[farm] = time.monotonic() + _SHUN_SECONDS
            now = time.monotonic()
        if not full:
            raise _most_telling(failures)
        return Full(tuple(full))

    def _try(self, farm: Address, request: dict[str, Any]) -> LeasedEnv | None:
        connection = Connection(farm, self._key)
        env = None
        try:
            if description := connection.call("acquire", request, START_SECONDS * 5):
                env = LeasedEnv(connection, description)
            return env
        except UnknownEnv as error:
            raise UnknownEnv(f"On the farm at {farm}: {error}") from None
        finally:
            if env is None:
                connection.close()


def _most_telling(failures: list[EnvfarmError]) -> EnvfarmError:
    """What a farm said outranks another's silence."""
    kind = min(failures, key=lambda e: (isinstance(e, FarmUnreachable), isinstance(e, KeyRefused)))
    return type(kind)("\n".join(dict.fromkeys(map(str, failures))))
