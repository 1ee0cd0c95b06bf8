"""The client: leases envs from one farm or several."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal, NoReturn
from weakref import WeakSet

from envfarm.client.lease import LeasedEnv
from envfarm.client.vector import FarmVectorEnv
from envfarm.envs import ids
from envfarm.errors import EnvfarmError, FarmUnreachable, KeyRefused, Mismatch, UnknownEnv
from envfarm.limits import ACQUIRE_SECONDS, MAX_CAPACITY, allow_many_files
from envfarm.net import fingerprint, keys
from envfarm.net.address import Address, Farms
from envfarm.net.farmlist import FarmList
from envfarm.net.fingerprint import Fingerprint
from envfarm.net.transport import HANDSHAKE_SECONDS, Connection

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
    """`farms` is HOST[:PORT], a list of them, or the path of a farm list, which may change.

    Every lease of an env must have the fingerprint of the first, unless `allow_mismatch`.
    """

    def __init__(
        self,
        farms: Farms = "127.0.0.1",
        key_file: keys.KeyFile = None,
        *,
        key: bytes | None = None,
        allow_mismatch: bool = False,
    ) -> None:
        self.farms = FarmList(farms)
        self._key = key or keys.read(key_file)
        self._allow_mismatch = allow_mismatch
        self._expected: dict[bytes, tuple[Fingerprint, str]] = {}
        self._holders: WeakSet[Any] = WeakSet()  # each has an `address`, and a count of `slots`
        self._lock = threading.Lock()
        self._turn = 0
        self._shunned_until: dict[Address, float] = {}
        allow_many_files()

    @property
    def addresses(self) -> list[Address]:
        return list(self.farms.entries())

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
        request = self.request(env_id, args)
        deadline = time.monotonic() + timeout
        while not (env := self._try_all(request)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return env

    def acq_vector(self, env_id: str | None, count: int, **options: Any) -> FarmVectorEnv:
        """Lease `count` envs as one `gymnasium.vector.VectorEnv`. See `FarmVectorEnv`."""
        return FarmVectorEnv(self, env_id, count, **options)

    def status(self) -> list[dict[str, Any]]:
        """For each farm its `farm` address, then `envs`, `capacity` and more, or `error`."""
        return [
            {"farm": str(farm), **({"error": str(got)} if isinstance(got, Exception) else got)}
            for farm, got in self._ask_all(self.addresses, brief=False).items()
        ]

    def request(self, env_id: str | None, args: Mapping[str, Any] | None) -> dict[str, Any]:
        """What a farm is asked for."""
        return {"id": env_id or self._only_id(), "args": dict(args or {})}

    def expect(self, request: dict[str, Any], wanted: Fingerprint, whose: str) -> None:
        """Refuse leases that differ from `wanted`, which messages call `whose`.

        If it is empty, the first lease sets it, and is not compared with this machine's files.
        """
        self._expected[fingerprint.key_of(request["id"], request["args"])] = wanted, whose

    def connect(self, farm: Address) -> Connection:
        return Connection(farm, self._key)

    def lease_from(self, farm: Address, request: dict[str, Any]) -> LeasedEnv | None:
        connection = self.connect(farm)
        try:
            if description := connection.call("acquire", request, ACQUIRE_SECONDS):
                env = LeasedEnv(connection, description)
                try:
                    self.accept(env, request, env.fingerprint)
                except Mismatch:
                    env.rel()
                    raise
                return env
        except BaseException as error:
            connection.close()
            if isinstance(error, UnknownEnv):
                raise UnknownEnv(f"On the farm at {farm}: {error}") from None
            raise
        connection.close()
        return None

    def accept(self, holder: Any, request: dict[str, Any], found: Fingerprint) -> None:
        """Check a new lease's fingerprint, and count its holder against the farm's capacity."""
        key = fingerprint.key_of(request["id"], request["args"])
        with self._lock:
            self._holders.add(holder)
            if self._allow_mismatch or not found:
                return
            ours, whose = self._expected.get(key) or (
                fingerprint.local_copy(request["id"], found),
                "this machine's copy",
            )
            if ours and (changed := fingerprint.differences(ours, found)):
                raise Mismatch(
                    f"{request['id']} on the farm at {holder.address} differs from {whose} in "
                    f"{', '.join(changed)}. Make them the same, or give --allow-mismatch."
                )
            if not ours or key not in self._expected:
                self._expected[key] = found, f"the one first leased from {holder.address}"

    def room(self, farm: Address) -> int:
        """How many more the list lets us take there. It is negative if we hold too many."""
        entry = self.farms.entries().get(farm)
        with self._lock:
            held = sum(holder.slots for holder in self._holders if holder.address == farm)
        return ((entry.capacity or MAX_CAPACITY) if entry else 0) - held

    def vacancies(self, farm: Address) -> int:
        """How many slots we could lease there now."""
        if isinstance(status := self._ask(farm, brief=True), Exception):
            raise status
        return self._free(farm, status)

    def plan(self, count: int) -> list[Address]:
        """A farm for each of up to `count` leases, taking the free slots of each in turn."""
        farms = self.addresses
        answers = self._ask_all([f for f in farms if not self._is_shunned(f)] or farms, brief=True)
        free = {f: self._free(f, got) for f, got in answers.items() if isinstance(got, dict)}
        if not free:
            raise _most_telling(list(answers.values()))
        turns = range(max(free.values()))
        return [farm for turn in turns for farm in free if free[farm] > turn][:count]

    def _free(self, farm: Address, status: dict[str, Any]) -> int:
        free = 0 if status.get("draining") else status["capacity"] - status["leased"]
        return max(min(free, self.room(farm)), 0)

    def _ask(self, farm: Address, brief: bool) -> Any:
        began = time.monotonic()
        try:
            with closing(self.connect(farm)) as connection:
                return connection.call("status", brief or None, HANDSHAKE_SECONDS)
        except EnvfarmError as error:
            self._shun_if_slow(farm, began)
            return error

    def _ask_all(self, farms: list[Address], brief: bool) -> dict[Address, Any]:
        with ThreadPoolExecutor(64) as threads:
            return dict(zip(farms, threads.map(lambda f: self._ask(f, brief), farms), strict=True))

    def _only_id(self) -> str:
        answers = list(self._ask_all(self.addresses, brief=True).values())
        hosted = {env_id for got in answers if isinstance(got, dict) for env_id in got["envs"]}
        if not hosted:
            raise _most_telling(answers)
        return ids.among(None, sorted(hosted))

    def _try_all(self, request: dict[str, Any]) -> LeasedEnv | Full:
        listed = self.addresses
        full: list[str] = []
        failures: list[EnvfarmError] = []
        for farm in sorted(listed[self._turn :] + listed[: self._turn], key=self._is_shunned):
            if full and self._is_shunned(farm):
                break
            began = time.monotonic()
            try:
                env = self.lease_from(farm, request) if self.room(farm) > 0 else None
            except Mismatch:  # which passing on to the next farm would hide
                self._turn = listed.index(farm) + 1
                raise
            except EnvfarmError as error:
                failures.append(error)
                self._shun_if_slow(farm, began)
                continue
            if env:
                self._turn = listed.index(farm) + 1
                return env
            full.append(str(farm))
        if not full:
            raise _most_telling(failures)
        return Full(tuple(full))

    def _is_shunned(self, farm: Address) -> bool:
        return self._shunned_until.get(farm, 0) > time.monotonic()

    def _shun_if_slow(self, farm: Address, began: float) -> None:
        # A refusal comes at once and costs nothing to repeat; silence does.
        if time.monotonic() - began > HANDSHAKE_SECONDS / 2:
            self._shunned_until[farm] = time.monotonic() + _SHUN_SECONDS


def _most_telling(failures: list[EnvfarmError]) -> EnvfarmError:
    """What a farm said outranks another's silence."""
    if not failures:
        return FarmUnreachable("The farm list names no farm now. Add one to it.")
    kind = min(failures, key=lambda e: (isinstance(e, FarmUnreachable), isinstance(e, KeyRefused)))
    return type(kind)("\n".join(dict.fromkeys(map(str, failures))))
