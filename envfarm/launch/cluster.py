"""`envfarm up` and `down` on a Ray cluster. Ray only launches: no simulator's data goes through it.

A steward, on the node where `up` ran, puts a tenant on every node and writes the farm list.
"""

import logging
import os
import shutil
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from envfarm.errors import EnvfarmError
from envfarm.launch import keeper
from envfarm.launch.code import Code
from envfarm.launch.outcome import Outcome, check
from envfarm.limits import MAX_CAPACITY, START_SECONDS
from envfarm.net import address
from envfarm.net.address import Address
from envfarm.server.farm import versions
from envfarm.server.orders import Orders

try:
    import ray
    from ray.exceptions import ActorUnavailableError, RayError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ImportError:
    raise EnvfarmError('--ray needs a package: pip install "ray>=2.40"') from None

HEADING = "# Written by `envfarm up --ray`, which keeps it up to date."
ROUND_SECONDS = 1.0
_NAME = "envfarm"


class Tenant:
    """One node's farm. Ray starts this again if its process dies."""

    def __init__(self, orders: Orders, key: bytes, code: Code) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="envfarm-"))
        self._keeper = None
        self._state: dict[str, Any] = {}
        if not _is_free(orders.host, orders.port):  # the list names the port, so any will do
            orders = replace(orders, port=0)
        try:
            self._keeper = keeper.Keeper(orders, key, code, self._folder)
            self._state = self._keeper.serving | {"versions": versions()}
            threading.Thread(target=self._keep, args=[self._keeper], daemon=True).start()
        except (EnvfarmError, OSError) as error:
            self._state = {"error": str(error)}

    def _keep(self, kept: keeper.Keeper) -> None:
        try:
            kept.keep()
        except EnvfarmError as error:
            self._state = {"error": str(error)}

    def state(self) -> dict[str, Any]:
        return self._state

    def stop(self, drain: float) -> None:
        if self._keeper:
            self._keeper.stop(drain)
        shutil.rmtree(self._folder, ignore_errors=True)


class Steward:
    def __init__(self, orders: Orders, key: bytes, code: Code, path: Path, digest: str) -> None:
        self._orders, self._key, self._code = orders, key, code
        self._path, self._digest = path, digest
        self._tenants: dict[str, Any] = {}  # by node
        self._asked: dict[str, Any] = {}
        self._states: dict[str, dict[str, Any]] = {}  # empty while a farm is starting
        self._lock = threading.Lock()
        self._stopped = False
        self._round()
        threading.Thread(target=self._watch, daemon=True).start()

    def digest(self) -> str:
        return self._digest

    def states(self) -> list[dict[str, Any]]:
        with self._lock:
            return list(self._states.values())

    def stop(self, drain: float) -> list[dict[str, Any]]:
        with self._lock:
            self._stopped = True
            states, self._states = list(self._states.values()), {}
            self._write()
        if stopping := [tenant.stop.remote(drain) for tenant in self._tenants.values()]:
            ray.wait(stopping, num_returns=len(stopping), timeout=drain + 15)
        return states

    def _watch(self) -> None:
        while not self._stopped:
            time.sleep(ROUND_SECONDS)
            with self._lock, suppress(RayError, OSError):  # the next round tries again
                if not self._stopped:
                    self._round()

    def _round(self) -> None:
        nodes = {n["NodeID"]: n for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU")}
        for gone in self._tenants.keys() - nodes.keys():
            ray.kill(self._tenants.pop(gone))
            del self._asked[gone], self._states[gone]
        for name, node in nodes.items():
            host = node["NodeManagerAddress"]
            if name not in self._tenants:
                self._place(name, host, int(node["Resources"]["CPU"]))
            if ray.wait([self._asked[name]], timeout=0)[0]:
                try:
                    self._states[name] = ray.get(self._asked[name]) | {"host": host}
                except ActorUnavailableError:
                    pass  # Ray is starting it again
                except RayError as error:
                    cause = f"Ray could not run it: {_last_line(error)}"
                    self._states[name] = {"error": cause, "host": host}
                self._asked[name] = self._tenants[name].state.remote()
        self._write()

    def _place(self, node: str, host: str, cores: int) -> None:
        capacity = self._orders.capacity or max(min(cores, MAX_CAPACITY), 1)
        orders = replace(self._orders, host=self._orders.host or host, capacity=capacity)
        self._tenants[node] = tenant = _on(node, Tenant).remote(orders, self._key, self._code)
        self._asked[node], self._states[node] = tenant.state.remote(), {}

    def _write(self) -> None:
        lines = [HEADING]
        for state in self._states.values():
            if "error" in state:
                lines.append(f"# {state['host']} failed: {' '.join(state['error'].split())}")
            elif state:
                lines.append(f"{_address(state)} {state['capacity']}")
        text = "\n".join(lines) + "\n"
        if not self._path.exists() or self._path.read_text() != text:
            partial = self._path.with_name(f".{self._path.name}.partial")
            partial.write_text(text)
            os.replace(partial, self._path)


def up(
    cluster: str, path: Path, orders: Orders, key: bytes, code: Code, drain: float
) -> Iterator[Outcome]:
    path = path.absolute()
    if path.exists() and not path.read_bytes().startswith(HEADING.encode()):
        raise EnvfarmError(
            f"With --ray the farm list is written, and {path} is yours. Name another."
        )
    if not os.access(path.parent, os.W_OK):
        raise EnvfarmError(f"Cannot write the farm list {path}. Name one in a folder of yours.")
    wanted, did = keeper.digest(orders, key, code) + str(path), "started"
    with connected(cluster):
        if steward := _steward():
            same = ray.get(steward.digest.remote(), timeout=START_SECONDS) == wanted
            failed = any("error" in state for state in _settled(steward, orders))
            did = "already up" if same and not failed else "restarted"
            if did == "restarted":
                _dismiss(steward, drain)
        if did != "already up":
            here = ray.get_runtime_context().get_node_id()
            placed = _on(here, Steward, name=_NAME, lifetime="detached")
            steward = placed.remote(orders, key, code, path, wanted)
        states = _settled(steward, orders)
        if states and all("error" in state for state in states):
            _dismiss(steward, 0)
    for state in states:
        if "error" in state:
            yield Outcome(state["host"], "failed", state["error"])
        else:
            yield check(_address(state), key, state | {"did": did})


def down(cluster: str, drain: float) -> Iterator[Outcome]:
    with connected(cluster):
        states = _dismiss(steward, drain) if (steward := _steward()) else []
    farms = [str(_address(state)) for state in states if "address" in state]
    yield from [Outcome(farm, "stopped") for farm in farms] or [Outcome(cluster, "was not up")]


@contextmanager
def connected(cluster: str) -> Iterator[None]:
    fix = "Run this on one of the cluster's nodes, with --ray HOST:PORT of its head, or `auto`."
    try:
        if cluster != "auto":  # Ray itself would keep trying for minutes
            host, port = address.split(cluster)
            address.connect(Address(host, port or 6379), 5).close()
            cluster = str(Address(host, port or 6379))
        ray.init(cluster, namespace=_NAME, logging_level=logging.ERROR, log_to_driver=False)
    except (EnvfarmError, OSError, RuntimeError, ValueError) as error:
        raise EnvfarmError(f"Cannot join Ray at {cluster}: {_last_line(error)}. {fix}") from None
    try:
        yield
    except RayError as error:
        raise EnvfarmError(f"Ray failed: {_last_line(error)}. Check `ray status`.") from None
    finally:
        ray.shutdown()


def _on(node: str, kind: type, **options: Any) -> Any:
    there = NodeAffinitySchedulingStrategy(node, soft=False)
    actor: Any = ray.remote(kind)
    return actor.options(num_cpus=0, max_restarts=-1, scheduling_strategy=there, **options)


def _steward() -> Any:
    with suppress(ValueError):
        return ray.get_actor(_NAME)
    return None


def _settled(steward: Any, orders: Orders) -> list[dict[str, Any]]:
    deadline = time.monotonic() + max(START_SECONDS, orders.step_timeout) * 3
    while not all(states := ray.get(steward.states.remote(), timeout=START_SECONDS)):
        if time.monotonic() > deadline:
            raise EnvfarmError("Ray has not started every farm. Check `ray status`.")
        time.sleep(0.2)
    return states


def _dismiss(steward: Any, drain: float) -> list[dict[str, Any]]:
    try:
        return ray.get(steward.stop.remote(drain), timeout=drain + 30)
    finally:
        ray.kill(steward)  # and with it the tenants, which it owns


def _address(state: dict[str, Any]) -> Address:
    return Address(state["host"], address.parse(state["address"]).port)


def _is_free(host: str, port: int) -> bool:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError:
        return False
    return True


def _last_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1][:300].rstrip(". ")
