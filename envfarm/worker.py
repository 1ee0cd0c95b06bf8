"""The process that holds one simulator, and does what its lease asks of it."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import entry_points
from typing import Any

from envfarm import catalogue, children, spaces, wire
from envfarm.errors import EnvfarmError, SimulatorFault, summary
from envfarm.skip import hold

HEARTBEAT_SECONDS = 0.1


class Worker:
    """Each public method answers the call of the same name."""

    def __init__(self, channel: children.Channel) -> None:
        self._channel = channel
        self._last_heard = 0.0
        self._programs: dict[str, Callable[[Any], Any]] = {}
        self._seeded = False

    def build(self, env_id: str, args: dict[str, Any]) -> None:
        self._env, example = catalogue.make(env_id, args)
        self._env.on_frame = self._heartbeat
        self._description = wire.decode(  # a copy, since an env may reuse the example's array
            wire.encode(
                {
                    "id": env_id,
                    "observation_space": spaces.describe(self._env.observation_space),
                    "action_space": spaces.describe(self._env.action_space),
                    "example_observation": example,
                    "time_limit": self._env.time_limit,
                    "metadata": self._env.metadata,
                    "render_mode": self._env.render_mode,
                },
                lossy=True,
            )
        )

    def begin(self) -> dict[str, Any]:
        """Forget the last lease."""
        self._programs.clear()
        self._seeded = False
        return self._description

    def reset(self, seed: int | None, options: dict[str, Any] | None) -> Any:
        if seed is None and not self._seeded:
            seed = secrets.randbits(31)  # or the last client's seed would go on deciding episodes
        self._seeded = True
        return self._env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        return self._env.step(action)

    def hold(self, action: Any, frames: int) -> Any:
        return hold(self._env, action, frames)

    def render(self) -> Any:
        return self._env.render()

    def run(self, program: str, request: Any) -> Any:
        """Call an installed program. It is built from the simulator, once for each lease."""
        if program not in self._programs:
            installed = entry_points(group="envfarm.programs")
            if program not in installed.names:
                raise EnvfarmError(
                    f"The farm has no program {program!r}. Install the package that supplies it "
                    "on the farm's machine."
                )
            self._programs[program] = installed[program].load()(self._env)
        return self._programs[program](request)

    def _heartbeat(self) -> None:
        # The farm's deadline is for one frame, and a call may take many.
        if time.monotonic() - self._last_heard > HEARTBEAT_SECONDS:
            self._last_heard = time.monotonic()
            self._channel.send(wire.HEARTBEAT)

    def _answer(self, request: bytes) -> bytes:
        self._last_heard = time.monotonic()
        method, _, payload = request.partition(b" ")
        try:
            return wire.result(getattr(self, method.decode())(**wire.decode(payload)))
        except EnvfarmError as error:
            return wire.failure(error)
        except (Exception, SystemExit) as error:
            return wire.failure(SimulatorFault(f"The simulator raised {summary(error)}"))

    def _serve(self) -> None:
        with suppress(EOFError):
            while True:
                self._channel.send(self._answer(self._channel.receive()))
        with suppress(Exception):
            self._env.close()


if __name__ == "__main__":
    Worker(children.adopt())._serve()
