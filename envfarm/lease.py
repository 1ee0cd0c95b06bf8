"""A simulator on a farm, as a Gymnasium env."""

from contextlib import suppress
from typing import Any

import gymnasium

from envfarm import spaces
from envfarm.errors import EnvfarmError, FarmUnreachable, SimulatorFault
from envfarm.skip import Step
from envfarm.transport import HANDSHAKE_SECONDS, Connection

_MARGIN_SECONDS = 15.0  # so that the farm's own deadline, which can say more, comes first


class LeasedEnv(gymnasium.Env[Any, Any]):
    """Holds its slot until `rel`, `close`, the end of a `with` block, a fault, or our death."""

    def __init__(self, connection: Connection, description: dict[str, Any]) -> None:
        self.farm = str(connection.address)
        self.env_id: str = description["id"]
        self.observation_space = spaces.build(description["observation_space"])
        self.action_space = spaces.build(description["action_space"])
        self.example_observation = description["example_observation"]
        self.time_limit: int | None = description["time_limit"]  # frames
        self.metadata = description["metadata"]
        self.render_mode = description["render_mode"]
        self._step_timeout: float = description["step_timeout"]
        self._connection: Connection | None = connection
        self._started = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        result = self._call("reset", {"seed": seed, "options": options})
        self._started = True
        return result

    def step(self, action: Any) -> Step:
        self._require_reset()
        return self._call("step", {"action": action})

    def hold(self, action: Any, frames: int) -> Step:
        """`envfarm.skip.hold`, on the farm."""
        self._require_reset()
        return self._call("hold", {"action": action, "frames": frames}, frames)

    def render(self) -> Any:
        return self._call("render", {})

    def run(self, program: str, request: Any, frames: int = 1) -> Any:
        """Call a program installed on the farm, and wait as long as `frames` frames may take."""
        self._started = False  # a program leaves the simulator in an episode of its own
        return self._call("run", {"program": program, "request": request}, frames)

    def rel(self) -> None:
        """Free the slot. Calling it again does nothing."""
        if self._connection:
            with suppress(EnvfarmError):
                self._connection.call("release", None, HANDSHAKE_SECONDS)
            self.hang_up()

    def close(self) -> None:
        self.rel()

    def hang_up(self) -> None:
        """Drop the lease without waiting. From another thread, this ends a call in progress."""
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def __str__(self) -> str:
        return f"<{self.env_id} on {self.farm}>"

    def _require_reset(self) -> None:
        if not self._started:  # or this would carry on the last client's episode
            raise gymnasium.error.ResetNeeded("Call `reset` before `step`.")

    def _call(self, method: str, arguments: dict[str, Any], frames: int = 1) -> Any:
        if (connection := self._connection) is None:
            raise EnvfarmError("This lease has ended. Get another with `acq_env`.")
        try:
            return connection.call(method, arguments, self._step_timeout * frames + _MARGIN_SECONDS)
        except (SimulatorFault, FarmUnreachable):
            self.hang_up()
            raise
