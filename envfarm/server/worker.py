"""The process that holds one simulator, and does what its lease asks of it."""

import secrets
import select
import sys
import time
from contextlib import suppress
from importlib.metadata import entry_points
from typing import Any

import psutil

from envfarm import children
from envfarm.envs import catalogue, display, handed, spaces, wrappers
from envfarm.envs.arrays import numbers
from envfarm.envs.flock import Batch, Flock
from envfarm.envs.seat import seat_of
from envfarm.envs.simulator import Simulator
from envfarm.envs.skip import hold
from envfarm.errors import EnvfarmError, SimulatorFault, summary
from envfarm.limits import MAX_COPIES
from envfarm.net import fingerprint, wire
from envfarm.net.line import METHODS, Door, Line
from envfarm.server import wear
from envfarm.server.blame import blame
from envfarm.server.process import FRAMES, heartbeat_seconds

_ON_THE_LINE = tuple(f"{method} ".encode() for method in METHODS)


class _Retiring(Exception):
    """Raised before a call has done anything, so that a fresh worker can do it instead."""


def _sendable(outcome: tuple[Any, ...]) -> tuple[Any, ...]:
    return *outcome[:-1], wire.portable(outcome[-1])


class Worker:
    """Each public method answers the call of the same name."""

    def __init__(self, channel: children.Channel) -> None:
        self._channel = channel
        self._last_heard = 0.0
        self._programs: dict[str, Any] = {}
        self._seeded = self._draining = False
        self._reported_steps = 0
        self._process = psutil.Process()
        self._simulators: list[Simulator] = []  # the env, and then its flock
        self._flock: Flock | None = None
        self._line: Line | None = None
        self._door: Door | None = None
        self._withheld = b""  # a reply on the line that only the farm can act on

    def build(
        self,
        env_id: str,
        args: dict[str, Any],
        step_timeout: float,
        limits: dict[str, Any],
        programs: list[str] | None,
        legacy: dict[str, Any] | None,
        parcel: dict[str, bytes] | None = None,
    ) -> fingerprint.Fingerprint:
        """`legacy` is what a worn worker left, if this one takes over its lease."""
        loaded = set(sys.modules)
        handed.receive(parcel or {})
        args, view = display.prepare(args)
        self._env, example, arguments = catalogue.build(env_id, args)
        view.aim(self._env)
        installed = entry_points(group="envfarm.programs")
        self._installed = {p.name: p for p in installed if programs is None or p.name in programs}
        self._files = fingerprint.sources(self._env.layers, loaded)
        self._describe(env_id, example, arguments)
        if legacy:
            self._inherit(legacy)
        self._wear, self._born_with = wear.Wear(**limits), self._memory()
        self._env.resets = self._env.steps = 0
        self._beat_seconds = heartbeat_seconds(step_timeout)
        self._env.on_frame, self._env.flock = self._heartbeat, self._gather
        self._simulators, self._copy = [self._env], lambda: catalogue.make(env_id, args)[0]
        return self._description["fingerprint"]

    def _gather(self, count: int) -> Flock:
        """A vector env has a size of its own."""
        env, before = self._env, self._memory()
        if not env.batch and not 1 <= count <= MAX_COPIES:
            raise EnvfarmError(f"A worker holds from 1 to {MAX_COPIES} copies of an env.")
        if env.batch:
            try:
                self._flock = self._flock or Batch(env.batch[1](), env.time_limit)
            except Exception as error:
                raise SimulatorFault(f"The vector env failed to start: {summary(error)}") from error
            self._flock.forget()
            self._simulators[1:] = self._flock.simulators
        else:
            while len(self._simulators) <= count:
                self._heartbeat()
                try:
                    self._simulators.append(copy := self._copy())
                except SimulatorFault as error:
                    raise SimulatorFault(
                        f"A further copy, for --envs-per-worker, could not be built. {error}"
                    ) from error
                copy.resets = 0
            self._flock = Flock(self._simulators[1 : count + 1])
        for simulator in self._flock.simulators:
            simulator.on_frame = self._heartbeat
        self._flock.is_worn = self._worn
        self._born_with += self._memory() - before
        return self._flock

    def _describe(self, env_id: str, example: Any, arguments: dict[str, Any]) -> None:
        env = self._env
        both = {
            "observation": spaces.describe(env.observation_space),
            "action": spaces.describe(env.action_space),
        }
        description = {
            "id": env_id,
            **{f"{name}_space": space for name, space in both.items()},
            "example_observation": example,
            "time_limit": env.time_limit,
            "reward_threshold": catalogue.reward_threshold(env_id),
            "metadata": env.metadata,
            "render_mode": env.render_mode,
            **env.names(),
            "action_trouble": spaces.action_trouble(env.action_space),  # not every space travels
            **wrappers.describe(env.layers),
            "game": seat.describe() if (seat := seat_of(env)) else None,
            "programs": list(self._installed),
            "batch": env.batch[0] if env.batch else 0,
            "abilities": ["shelf", *["line"] * (sys.platform == "linux")],
            "fingerprint": fingerprint.take(env.layers, self._files, arguments, both),
        }
        # A copy, since an env may reuse the example's array.
        self._description = wire.decode(wire.encode(description, lossy=True))

    def begin(self) -> dict[str, Any]:
        """Forget the last lease."""
        self._programs.clear()
        self._drop_line()
        if seat := seat_of(self._env):
            seat.clear()
        self._seeded = False
        edited = fingerprint.hashes(self._files) != self._description["fingerprint"]["source"]
        if edited or self._worn():
            raise _Retiring
        return self._description

    def drain(self) -> None:
        """Retire at the end of this episode."""
        self._draining = True

    def listen(self) -> list[bytes]:
        """For a `Line`, which `admit` then takes."""
        self._drop_line()
        self._door = door = Door()
        return [door.name, door.secret]

    def admit(self) -> bool:
        """Without a `listen` before it, this only ends the line that there is."""
        self._drop_line()
        self._line, self._door = self._door.admit() if self._door else None, None
        return bool(self._line)

    def reset(self, seed: int | None, options: dict[str, Any] | None) -> Any:
        if self._worn():
            raise _Retiring
        if seed is None and not self._seeded:
            seed = secrets.randbits(31)  # or the last client's seed would go on deciding episodes
        self._seeded = True
        return _sendable(self._env.reset(seed=seed, options=options))

    def step(self, action: Any) -> Any:
        return _sendable(self._env.step(action))

    def hold(self, action: Any, frames: int) -> Any:
        return _sendable(hold(self._env, action, frames))

    def turn(self, action: Any, frames: int, then_reset: bool) -> Any:
        """A vector env's step, and the reset that follows it at once, if one does."""
        step = self.step(action) if frames == 1 else self.hold(action, frames)
        if then_reset and (step[2] or step[3]) and not self._worn():
            # A copy, since the reset may reuse the last observation's array.
            return [wire.decode(wire.encode(step, lossy=True)), self.reset(None, None)]
        return [step, None]

    def render(self) -> Any:
        frame = self._env.render()
        # As lists, a picture has more values than a message may.
        listed = isinstance(frame, list) and frame and isinstance(frame[0], list)
        return array if listed and (array := numbers(frame)) is not None else frame

    def run(self, program: str, request: Any) -> Any:
        """Call an installed program. It is built from the simulator, once for each lease."""
        if not getattr(self._programs.get(program), "in_episode", True) and self._worn():
            raise _Retiring
        return self._program(program)(request)

    def _program(self, name: str) -> Any:
        if name not in self._programs:
            if name not in self._installed:
                raise EnvfarmError(
                    f"The farm has no program {name!r}. Install the package that supplies it "
                    "on the farm's machine, and allow it if the farm has --program."
                )
            self._programs[name] = self._installed[name].load()(self._env)
        return self._programs[name]

    def _memory(self) -> float:
        return self._process.memory_info().rss / 1e6

    def _worn(self) -> bool:
        growth = self._memory() - self._born_with
        episodes = sum(simulator.resets for simulator in self._simulators)
        return self._draining or self._wear.is_passed_by(growth, self._steps(), episodes)

    def _steps(self) -> int:
        return sum(simulator.steps for simulator in self._simulators)

    def _legacy(self) -> dict[str, Any]:
        return {
            "generators": wear.generators(self._env) if self._seeded else None,
            "programs": {n: p.state() for n, p in self._programs.items() if hasattr(p, "state")},
        }

    def _inherit(self, legacy: dict[str, Any]) -> None:
        if legacy["generators"]:
            self._seeded = True
            # Generators that we cannot see must not start over with each worker.
            self._env.reset(seed=secrets.randbits(31))
            wear.restore_generators(self._env, legacy["generators"])
        for name, state in legacy["programs"].items():
            self._program(name).restore(state)

    def _heartbeat(self) -> None:
        # The farm's deadline is for one frame, and a call may take many.
        if time.monotonic() - self._last_heard > self._beat_seconds:
            self._say(wire.HEARTBEAT)

    def _say(self, reply: bytes) -> None:
        steps = self._steps()
        self._channel.send(FRAMES.pack(steps - self._reported_steps) + reply)
        self._reported_steps, self._last_heard = steps, time.monotonic()

    def _answer(self, request: bytes) -> bytes:
        method, _, payload = request.partition(b" ")
        try:
            return wire.result(getattr(self, method.decode())(**wire.decode(payload)))
        except _Retiring:
            return wire.RETIRING + wire.encode(self._legacy())
        except EnvfarmError as error:
            return wire.failure(display.advised(error))
        except (Exception, SystemExit) as error:
            simulator = None if method == b"build" else self._env
            return wire.failure(display.advised(blame(error, simulator)))

    def _serve_line(self, line: Line) -> None:
        """Until the farm has a call. The client keeps the deadline, so no heartbeat is sent.

        It takes a closed line as the sign to make its call again, through the farm.
        """
        poll, self._last_heard = select.poll(), float("inf")
        for source in (self._channel, line):
            poll.register(source, select.POLLIN)
        with suppress(OSError):
            while poll.poll() == [(line.fileno(), select.POLLIN)]:
                if not (request := line.receive()).startswith(_ON_THE_LINE):
                    break
                if (reply := self._answer(request)).startswith((wire.FAULT, wire.RETIRING)):
                    self._withheld = reply
                    break
                line.send(reply)
            else:
                if children.ready({self._channel: select.POLLIN}, 0):
                    return
        self._drop_line()

    def _drop_line(self) -> None:
        if self._line:
            self._line.close()
        self._line = None

    def _serve(self) -> None:
        with suppress(EOFError):
            while True:
                if self._line:
                    self._serve_line(self._line)
                request = self._channel.receive()
                self._last_heard = time.monotonic()
                self._say(self._withheld or self._answer(request))
        for simulator in self._simulators:
            with suppress(Exception):
                simulator.close()


if __name__ == "__main__":
    Worker(children.adopt())._serve()
