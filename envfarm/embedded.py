"""A farm in a child process, which lives as long as the program that wants it."""

import os
import secrets
import subprocess
import threading
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self

from envfarm import children
from envfarm.envs import handed, ids
from envfarm.errors import EnvfarmError, FarmUnreachable, NeedsArguments
from envfarm.limits import START_SECONDS, STEP_TIMEOUT
from envfarm.net import wire
from envfarm.server.orders import Orders

if TYPE_CHECKING:
    from envfarm.client.farmer import Farmer

NICENESS = 5  # a learner on this machine keeps a whole core, and the simulators share the rest


class ChildFarm:
    """Starts in the background at once; `ready` waits for it. `folder` is its working folder.

    A `private` farm serves its parent alone, so its env must build from the arguments it has.
    """

    def __init__(
        self, orders: Orders, key: bytes, folder: str | None, private: bool, path: list[str]
    ) -> None:
        self._patience = max(START_SECONDS, orders.step_timeout) * 2
        parcel = handed.parcel([*orders.env, *orders.wrapper]) if private else {}
        self._process, self._channel = children.start(
            "envfarm.embedded", path, stdout=subprocess.DEVNULL, cwd=folder
        )
        self._channel.send(wire.encode([asdict(orders), key, private, parcel]), self._patience)

    def ready(self) -> dict[str, Any]:
        """Its `address` and `capacity`, once it serves."""
        try:
            return wire.unwrap(self._channel.receive(self._patience))
        except (EOFError, OSError):
            raise FarmUnreachable("The farm's process did not start.") from None

    def has_ended(self, within: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(within)
        return self._process.returncode is not None

    def drain(self, seconds: float) -> None:
        """Let episodes end, for up to `seconds`, and wait until it has stopped."""
        with suppress(EOFError, OSError):
            self._channel.send(wire.encode(seconds), 5)
            self.has_ended(seconds + 5)

    def close(self) -> None:
        self._channel.socket.close()
        self.has_ended(2)
        children.kill(self._process)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class EmbeddedFarm(ChildFarm):
    """A private farm on this machine. `recycling` takes the `recycle_` fields of `Orders`."""

    def __init__(
        self,
        env_id: str,
        args: dict[str, Any],
        capacity: int,
        step_timeout: float = STEP_TIMEOUT,
        folder: str | None = None,
        **recycling: Any,
    ) -> None:
        self._key = secrets.token_bytes(32)  # other users of this machine can reach loopback
        orders = Orders(
            [env_id],
            capacity,
            port=0,
            env_args=args,
            wrapper=args.get(ids.WRAPPERS, []),
            step_timeout=step_timeout,
            **recycling,
        )
        super().__init__(orders, self._key, folder, private=True, path=[])

    def farmer(self, **options: Any) -> "Farmer":
        from envfarm.client.farmer import (
            Farmer,  # Gymnasium, which the farm's own process does without
        )

        return Farmer([self.ready()["address"]], key=self._key, **options)


def _serve(channel: children.Channel) -> None:
    fields, key, private, parcel = wire.decode(channel.receive())
    if private:
        os.nice(NICENESS)

    def waits(error: NeedsArguments) -> None:
        if private:
            raise error

    def obey() -> None:
        try:
            while True:
                farm.drain(wire.decode(channel.receive()))
        except EOFError:  # the parent is done
            farm.drain(0)

    try:
        with Orders(**fields).open(key, waits, parcel) as farm:
            channel.send(
                wire.result({"address": str(farm.address), "capacity": farm.pool.capacity})
            )
            threading.Thread(target=obey, daemon=True).start()
            farm.serve()
    except EnvfarmError as error:
        channel.send(wire.failure(error))


if __name__ == "__main__":
    with suppress(EOFError):
        _serve(children.adopt())
