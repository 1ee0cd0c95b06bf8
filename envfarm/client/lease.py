"""A simulator on a farm, as a Gymnasium env."""

import select
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium

from envfarm import children
from envfarm.envs import spaces
from envfarm.envs.skip import RemoteEnv, Step
from envfarm.errors import EnvfarmError, FarmUnreachable, SimulatorFault
from envfarm.limits import START_SECONDS
from envfarm.net.fingerprint import Fingerprint
from envfarm.net.transport import HANDSHAKE_SECONDS, Connection

_MARGIN_SECONDS = 15.0  # so that the farm's own deadline, which can say more, comes first


def patience(step_timeout: float, frames: int, may_reset: bool) -> float:
    """How long a call may take. Before a reset, the farm may replace a worn simulator."""
    restart = max(START_SECONDS, step_timeout) if may_reset else 0
    return step_timeout * frames + restart + _MARGIN_SECONDS


class LeasedEnv(RemoteEnv):
    """Holds its slot until `rel`, `close`, the end of a `with` block, a fault, or our death."""

    def __init__(self, connection: Connection, description: dict[str, Any]) -> None:
        self.address = connection.address
        self.farm = str(connection.address)
        self.round_trip = connection.round_trip  # seconds, when it was leased
        self.env_id: str = description["id"]
        self.observation_space = spaces.build(description["observation_space"])
        self.action_space = spaces.build(description["action_space"])
        self.example_observation = description["example_observation"]
        self.time_limit: int | None = description["time_limit"]  # frames
        self.metadata = description["metadata"]
        self.render_mode = description["render_mode"]
        # Farms of earlier releases may tell none of the rest.
        self.reward_threshold: float | None = description.get("reward_threshold")
        self.observation_names: list[str] = description.get("observation_names", [])
        self.action_names: list[str] = description.get("action_names", [])
        self.fingerprint: Fingerprint = description.get("fingerprint", {})
        self.programs: list[str] = description.get("programs", [])
        self.wrappers: list[str] = description.get("wrappers", [])  # that change what it shows
        self.normalisers: list[str] = description.get("normalisers", [])  # with running statistics
        self.action_bounds = description.get("action_bounds")  # perhaps those of an inner env
        self.action_trouble: str = description.get("action_trouble", "")
        self.game: dict[str, Any] = description.get("game") or {}  # as a `Seat` describes it
        self.batch: int = description.get("batch", 0)  # its size, if it is part of a vector env
        self.abilities: list[str] = description.get("abilities", [])
        self._stream = connection.stream
        self._step_timeout: float = description["step_timeout"]
        self._connection: Connection | None = connection
        self._started = False

    @property
    def slots(self) -> int:
        return int(self._connection is not None)

    @property
    def traffic(self) -> int:
        """The bytes of its calls and replies so far."""
        return self._stream.traffic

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
        """`envfarm.envs.skip.hold`, on the farm."""
        self._require_reset()
        return self._call("hold", {"action": action, "frames": frames}, frames)

    def render(self) -> Any:
        return self._call("render", {})

    def run(self, program: str, request: Any, frames: int = 1) -> Any:
        """Call a program installed on the farm, and wait as long as `frames` frames may take."""
        self.start(program, request, frames)
        return self.finish(frames)

    def start(
        self, program: str, request: Any, frames: int = 1, keys: list[int] | None = None
    ) -> None:
        """The first half of `run`. Several may be started, and are finished in order.

        The things that `keys` name on its `Shelf` reach the program as `request["shelved"]`.
        """
        self._started = False  # a program leaves the simulator in an episode of its own
        call = {"program": program, "request": request} | ({"keys": keys} if keys else {})
        with self._connected() as connection:
            connection.send("run with" if keys else "run", call, self.patience(frames))

    def join(self, shelf: bytes) -> bytes:
        """See `Shelf.admit`."""
        with self._connected() as connection:
            return connection.call("join", shelf, self.patience(0))

    def answers(self, seconds: float, unless: Any) -> bool:
        """Wait until a reply begins to arrive. The wait ends if the file `unless` is readable."""
        with self._connected() as connection:
            stream = connection.stream
            watched = dict.fromkeys([stream, unless], select.POLLIN)
            return stream.pending or stream in children.ready(watched, seconds)

    def finish(self, frames: int = 1, seconds: float | None = None) -> Any:
        with self._connected() as connection:
            return connection.receive(self.patience(frames) if seconds is None else seconds)

    def patience(self, frames: int) -> float:
        return patience(self._step_timeout, frames, may_reset=True)

    def rel(self) -> None:
        """Free the slot. Calling it again does nothing."""
        if connection := self._connection:
            with suppress(EnvfarmError):
                connection.call("release", None, HANDSHAKE_SECONDS)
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
        seconds = patience(self._step_timeout, frames, method == "reset")
        with self._connected() as connection:
            return connection.call(method, arguments, seconds)

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        if (connection := self._connection) is None:
            raise EnvfarmError("This lease has ended. Get another with `acq_env`.")
        try:
            yield connection
        except (SimulatorFault, FarmUnreachable):
            self.hang_up()
            raise
