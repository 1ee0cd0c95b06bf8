"""Envs on farms, as one `gymnasium.vector.VectorEnv`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from envfarm.client.squad import Call, Lessor, Squad
from envfarm.envs import spaces
from envfarm.errors import EnvfarmError, FarmUnreachable, SimulatorFault

MOST_FAILED_RESETS = 5  # in a row, of one env
Batch = tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]

_UNSEEDED = {"seed": None, "options": None}


@dataclass
class Outcome:
    """One env's part of a step."""

    observation: Any = None
    reward: Any = 0.0
    terminated: Any = False
    truncated: Any = False
    info: Any = None
    final: dict[str, Any] | None = None  # the episode that a same-step reset ended


class FarmVectorEnv(VectorEnv[Any, Any, Any]):
    """A step is one call to each farm. `send` and `recv` wait for only the first envs to be ready.

    Each action is held for `skip` frames. It waits `timeout` seconds for its first slots.

    An env whose simulator or farm is lost is truncated, with its last observation again, no reward
    and `info["fault"]`. Its next reset takes another lease, for which it waits up to `patience`.
    """

    def __init__(
        self,
        farmer: Lessor,
        env_id: str | None,
        count: int,
        *,
        args: Mapping[str, Any] | None = None,
        skip: int = 1,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        timeout: float = 0,
        patience: float = 600,
    ) -> None:
        for name, value in (("count", count), ("skip", skip)):
            if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
                raise ValueError(f"`{name}` must be a whole number, 1 or more, not {value!r}.")
        self.num_envs, self._skip, self._patience = int(count), int(skip), patience
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self._squad = Squad(farmer, farmer.request(env_id, args), self._skip)
        try:
            self._squad.fill(range(count), timeout)
        except BaseException:
            self.close()
            raise
        described = self._squad.description
        self.single_observation_space = spaces.build(described["observation_space"])
        self.single_action_space = spaces.build(described["action_space"])
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.metadata = described["metadata"] | {"autoreset_mode": self.autoreset_mode}
        self.render_mode = described["render_mode"]
        self._last: dict[int, Outcome] = {}
        self._ended: set[int] = set()  # envs that need a reset
        self._calls: dict[int, Call] = {}  # under way
        self._ready: dict[int, Outcome] = {}  # not yet handed over, oldest first
        self._unfinished: dict[int, Outcome] = {}  # steps that await their same-step reset
        self._failed_resets: dict[int, int] = {}

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Any = None
    ) -> tuple[Any, dict[str, Any]]:
        """An int seeds env i with `seed + i`. `options["reset_mask"]` picks envs to reset."""
        everyone = range(self.num_envs)
        if seed is None or isinstance(seed, int | np.integer):
            seed = [None if seed is None else int(seed) + i for i in everyone]
        options = dict(options or {})
        mask = np.asarray(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        if len(seed) != self.num_envs or mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"Give {self.num_envs} seeds, and as many booleans in `reset_mask`.")
        chosen = np.flatnonzero(mask).tolist()
        if not self._last and len(chosen) < self.num_envs:
            raise ResetNeeded("The first `reset` must reset every env.")
        infos = self._infos(self.reset_each({i: (seed[i], options or None) for i in chosen}))
        return self.stacked([self._last[i] for i in everyone]), infos

    def reset_each(self, starts: Mapping[int, tuple[int | None, Any]]) -> dict[int, Outcome]:
        """Reset these envs, each with a seed and options of its own."""
        while self._calls.keys() & starts:  # what they were doing is dropped
            self._advance()
        for i in starts:
            self._ready.pop(i, None)
        self._start({i: ("reset", {"seed": s, "options": o}) for i, (s, o) in starts.items()}, True)
        while self._calls.keys() & starts:
            self._advance()
        return {i: self._ready.pop(i) for i in starts}

    def step(self, actions: Any) -> Batch:
        outcomes = self.step_each(actions)
        return self._batch(outcomes, self._infos(outcomes))

    def step_each(self, actions: Any) -> dict[int, Outcome]:
        """`step`, before the envs' results are put together."""
        self._send(actions, range(self.num_envs), together=True)
        while self._calls:
            self._advance()
        return {i: self._ready.pop(i) for i in range(self.num_envs)}

    def send(self, actions: Any, env_ids: Iterable[int] | None = None) -> None:
        """Start a step in these envs, or in all, and return at once."""
        chosen = range(self.num_envs) if env_ids is None else [int(i) for i in env_ids]
        self._send(actions, chosen, together=False)

    def recv(self, count: int = 1) -> Batch:
        """The first `count` envs to finish a step. `infos["env_id"]` says which they are."""
        if not 1 <= count <= (stepping := len(self._ready) + len(self._calls)):
            raise ValueError(f"{stepping} envs are stepping, so {count} cannot be received.")
        while len(self._ready) < count:
            self._advance()
        outcomes = {i: self._ready.pop(i) for i in list(self._ready)[:count]}
        ids = np.array(list(outcomes))
        return self._batch(outcomes, _rows(self._infos(outcomes), ids) | {"env_id": ids})

    def render(self) -> tuple[Any, ...]:
        self._require_idle(range(self.num_envs))
        self._squad.start(dict.fromkeys(range(self.num_envs), ("render", {})), together=True)
        pictures: dict[int, Any] = {}
        while len(pictures) < self.num_envs:
            pictures |= self._squad.wait()
        for error in (p for p in pictures.values() if isinstance(p, EnvfarmError)):
            raise error
        return tuple(pictures[i] for i in range(self.num_envs))

    def close_extras(self, **_: Any) -> None:
        if hasattr(self, "_squad"):
            self._squad.close()

    def __enter__(self) -> "FarmVectorEnv":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require_idle(self, ids: Sequence[int]) -> None:
        for i in ids:
            if i in self._calls or i in self._ready:
                raise ValueError(f"Env {i} has a step under way. Take it with `recv` first.")

    def _send(self, actions: Any, ids: Sequence[int], together: bool) -> None:
        self._require_idle(ids)
        if not self._last:
            raise ResetNeeded("Call `reset` before `step`.")
        plain = isinstance(self.single_action_space, Box)
        each = list(actions if plain else iterate(self.action_space, actions))
        if not len(each) == len(ids) == len(set(ids) & self._last.keys()):
            raise ValueError(f"Give one action for each of the envs {list(ids)}, not {len(each)}.")
        same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        calls: dict[int, Call] = {}
        for i, action in zip(ids, each, strict=True):
            if i not in self._ended:
                calls[i] = "turn", {"action": action, "frames": self._skip, "then_reset": same_step}
            elif self.autoreset_mode is AutoresetMode.DISABLED:
                raise ResetNeeded(f"Env {i} has ended. Reset it, through `reset_mask`.")
            else:
                calls[i] = "reset", _UNSEEDED
        self._start(calls, together)

    def _start(self, calls: dict[int, Call], together: bool) -> None:
        if self.closed:
            raise ClosedEnvironmentError("The vector env is closed.")
        self._squad.fill((i for i, call in calls.items() if call[0] == "reset"), self._patience)
        self._squad.start(calls, together)
        self._calls |= calls

    def _advance(self) -> None:
        again: dict[int, Call] = {}
        errors = []
        for i, reply in self._squad.wait().items():
            call = self._calls.pop(i)
            lost = isinstance(reply, SimulatorFault | FarmUnreachable)
            if call[0] == "reset" and lost and self._failed_resets.get(i, 1) < MOST_FAILED_RESETS:
                self._failed_resets[i] = self._failed_resets.get(i, 1) + 1
                again[i] = call
            elif isinstance(reply, EnvfarmError) and (call[0] == "reset" or not lost):
                errors.append(reply)
            elif call[0] == "reset":
                self._begin(i, *reply)
            elif not self._stepped(i, reply):
                again[i] = "reset", _UNSEEDED
        if again:
            self._start(again, together=False)
        if errors:
            raise errors[0]

    def _stepped(self, i: int, reply: Any) -> bool:
        """Returns whether that is all, and no same-step reset is still owed."""
        if isinstance(reply, EnvfarmError):
            reply = (self._last[i].observation, 0.0, False, True, {"fault": str(reply)}), None
        outcome = Outcome(*reply[0])
        if outcome.terminated or outcome.truncated:
            self._ended.add(i)
            if self.autoreset_mode is AutoresetMode.SAME_STEP:
                outcome.final = {"final_obs": outcome.observation, "final_info": outcome.info}
                self._unfinished[i] = outcome
                if reply[1] is not None:
                    self._begin(i, *reply[1])
                return reply[1] is not None
        self._ready[i] = self._last[i] = outcome
        return True

    def _begin(self, i: int, observation: Any, info: dict[str, Any]) -> None:
        outcome = self._unfinished.pop(i, None) or Outcome()
        outcome.observation, outcome.info = observation, info
        self._ready[i] = self._last[i] = outcome
        self._ended.discard(i)
        self._failed_resets.pop(i, None)

    def _batch(self, outcomes: dict[int, Outcome], infos: dict[str, Any]) -> Batch:
        each = list(outcomes.values())
        return (
            self.stacked(each),
            np.array([outcome.reward for outcome in each], np.float64),
            np.array([outcome.terminated for outcome in each], bool),
            np.array([outcome.truncated for outcome in each], bool),
            infos,
        )

    def stacked(self, outcomes: Iterable[Outcome]) -> Any:
        """Their observations, as one batch."""
        space, each = self.single_observation_space, [outcome.observation for outcome in outcomes]
        if isinstance(space, Box):
            return np.array(each, space.dtype)
        batch: Any = create_empty_array(space, len(each))
        return concatenate(space, each, batch)

    def _infos(self, outcomes: dict[int, Outcome]) -> dict[str, Any]:
        infos: dict[str, Any] = {}
        for i, outcome in outcomes.items():
            for info in (outcome.final, outcome.info):
                if info:
                    infos = self._add_info(infos, info, i)
        return infos


def _rows(infos: dict[str, Any], ids: np.ndarray) -> dict[str, Any]:
    return {k: _rows(v, ids) if isinstance(v, dict) else v[ids] for k, v in infos.items()}
