"""A private farm on this machine, which lives as long as the program that wants it."""

import os
import secrets
import subprocess
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from envfarm import children, wire
from envfarm.address import Address
from envfarm.errors import EnvfarmError, FarmUnreachable
from envfarm.farm import Farm
from envfarm.limits import STEP_TIMEOUT
from envfarm.pool import Pool
from envfarm.slot import START_SECONDS

if TYPE_CHECKING:
    from envfarm.farmer import Farmer

NICENESS = 5  # a learner on this machine keeps a whole core, and the simulators share the rest


class EmbeddedFarm:
    """Starts in the background at once; `farmer` waits for it. `folder` is its working folder."""

    def __init__(
        self,
        env_id: str,
        args: dict[str, Any],
        capacity: int,
        step_timeout: float = STEP_TIMEOUT,
        folder: str | None = None,
    ) -> None:
        self._key = secrets.token_bytes(32)  # other users of this machine can reach loopback
        self._patience = max(START_SECONDS, step_timeout) * 2
        orders = wire.encode([env_id, args, capacity, step_timeout, self._key])
        self._process, self._channel = children.start(
            "envfarm.embedded", stdout=subprocess.DEVNULL, cwd=folder
        )
        self._channel.send(orders, self._patience)

    def farmer(self) -> "Farmer":
        from envfarm.farmer import Farmer  # Gymnasium, which the farm's own process does without

        try:
            address = wire.unwrap(self._channel.receive(self._patience))
        except (EOFError, TimeoutError):
            raise FarmUnreachable("The embedded farm did not start.") from None
        return Farmer([address], key=self._key)

    def close(self) -> None:
        self._channel.socket.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        children.kill(self._process)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _serve(channel: children.Channel) -> None:
    os.nice(NICENESS)
    env_id, args, capacity, step_timeout, key = wire.decode(channel.receive())
    with Farm([env_id], Pool(capacity, step_timeout), Address("127.0.0.1", 0), key) as farm:
        try:
            for error in farm.pool.warm([env_id], args):
                raise error
        except EnvfarmError as error:
            channel.send(wire.failure(error))
            return
        threading.Thread(target=farm.serve, daemon=True).start()
        channel.send(wire.result(str(farm.address)))
        channel.receive()  # returns only by EOFError, when the parent is done


if __name__ == "__main__":
    with suppress(EOFError):
        _serve(children.adopt())
