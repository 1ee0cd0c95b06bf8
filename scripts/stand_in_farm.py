"""A farm with no simulators, for loading a trainer: it speaks the real protocol, sleeps for as long
as `Sleeper` would, and answers with random steps.

python scripts/stand_in_farm.py CAPACITY
"""

import sys
import threading
import time
from typing import Any

import numpy as np
from measuring import SLOW_SIMS

from competitor.rollout.bout import TIMED_OUT
from competitor.rollout.messages import VERSION, Chunk, reply
from envfarm.limits import allow_many_files
from envfarm.net import transport, wire
from envfarm.net.address import Address
from envfarm.server.farm import Farm
from envfarm.server.pool import Pool
from envfarm.server.shelves import Shelves

ENV, STEP_SECONDS, EPISODE = f"{SLOW_SIMS}:Sleeper", 0.04, 1000
ROWS = np.random.default_rng(0).random((EPISODE + 1, 41 + 18 + 1), np.float32)


class Lease:
    def __init__(self, farm: "StandIn") -> None:
        self._farm, self._held, self._frame = farm, False, 0

    def call(self, method: str, payload: bytes) -> bytes:
        farm, request = self._farm, wire.decode(payload)
        if method == "status":
            return wire.result({"envs": [ENV], "capacity": farm.capacity, "leased": farm.leased})
        if method == "acquire":
            with farm.lock:
                self._held = farm.leased < farm.capacity
                farm.leased += self._held
            return wire.result(farm.description if self._held else None)
        if method == "join":
            self._shelf = farm.shelves.join(request)
            return wire.result(self._shelf.mark)
        if method == "stock":
            return wire.result(farm.shelves.stock(request))
        if method == "run with":
            self._shelf.fetch(request["keys"])
        return wire.result(self._play(request["request"]) if request else None)

    def _play(self, request: dict[str, Any]) -> Any:
        begins = "start" in request and not (request["carry_on"] and self._frame)
        old = 0 if begins else self._frame
        steps = min(request["steps"], int(request["seconds"] / STEP_SECONDS) + 1, EPISODE - old)
        time.sleep(steps * STEP_SECONDS)
        self._frame, rows = (old + steps) % EPISODE, ROWS[old + 1 : old + 1 + steps]
        columns = rows[:, 41:-1], rows[:, -1], rows[:, :41]
        seconds = {"resetting": 0.0, "simulating": steps * STEP_SECONDS, "acting": 0.0}
        outcome = "" if self._frame else TIMED_OUT, 0.0, old + steps
        return reply(
            [Chunk(ROWS[0, :41] if begins else None, *columns, *outcome, seconds)], VERSION
        )

    def close(self) -> None:
        with self._farm.lock:
            self._farm.leased -= self._held


class StandIn:
    def __init__(self, capacity: int) -> None:
        self.capacity, self.leased = capacity, 0
        self.lock, self.shelves = threading.Lock(), Shelves()
        with Farm([ENV], Pool(1, 60), Address("127.0.0.1", 0), None) as real:
            self.description = real.acquire({"id": ENV, "args": {}}, None)[1]


def main() -> None:
    allow_many_files()
    farm = StandIn(int(sys.argv[1]))
    server = transport.Server(Address("127.0.0.1", 0), None, lambda _: Lease(farm), 3600)
    print(f"Serving stand-ins on {server.address}, until stopped.", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
