"""What a trainer and a rollout say to each other."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from competitor.figures import PLAIN
from competitor.policy.ace import Ensemble, Member
from competitor.policy.pipeline import Pipeline
from competitor.rollout.actors import ActionNoise, Actor
from competitor.rollout.bout import FELL, SUCCEEDED
from competitor.rollout.opponents import Cast, Opponent
from envfarm.envs.seat import OUTCOME
from envfarm.errors import EnvfarmError
from envfarm.net import wire

VERSION = 4  # a farm answers trainers of every earlier one. Those of version 1 name none.
OLDER_FARM = "The farm has an older competitor than the trainer. Upgrade it."
# A call returns after this long, so that no simulator holds the trainer up. A farm waits a second
# for a call whose client has gone, and then kills the simulator.
SLICE_SECONDS = 0.8
RAISED = "raised"  # an end: the steps before it are good, and the next call reports the exception

_FIRST_FIELDS = ("first", "actions", "rewards", "frames", "end", "real_return", "length")
PHASES = ("resetting", "simulating", "acting")


@dataclass(frozen=True)
class Setup:
    """What holds for a whole lease."""

    pipeline: Pipeline
    frame_limit: int | None = None
    shaping: dict[str, Any] | None = None  # as `Shaped` takes it
    hindsight: dict[str, Any] | None = None  # as `Relabeller` does


@dataclass(frozen=True)
class Start:
    """How an episode begins."""

    seed: int
    actor: Actor = field(default_factory=Actor)
    appraise: float | None = None  # compare the critic's values with returns at this discount
    film: bool = False
    log: bool = False  # note every decision, in each chunk's `log`
    cast: Cast = field(default_factory=Cast)  # in a game
    hold: float | None = None  # the decisions for which a random action lasts, on average

    def to_data(self) -> dict[str, Any]:
        data = {name: value for name, value in vars(self).items() if value is not None}
        data |= {"actor": self.actor.to_data(), "cast": any(self.cast) and self.cast.to_data()}
        return {name: value for name, value in data.items() if value is not False}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Start":
        if "actor" in data:
            actor = Actor.from_data(data["actor"])
        elif (kind := data.get("exploration", "random")) in ("random", ActionNoise.kind):
            actor = ActionNoise(data["noise"], data["noise_correlation"])
        else:
            actor = Actor.from_data({"kind": kind, "level": data["noise"]})
        film, log = (data.get(name, False) for name in ("film", "log"))
        cast = Cast.from_data(data.get("cast", []))
        return cls(data["seed"], actor, data.get("appraise"), film, log, cast, data.get("hold"))


@dataclass(frozen=True, eq=False)
class Job:
    policy: Ensemble | None  # None acts at random
    start: Start | None  # None carries on the episode that is under way
    steps: int | None  # record up to this many; None plays the episode out, and records nothing
    carry_on: bool = False  # use `start` only if the job before has ended its episode
    spares: tuple[Start, ...] = ()  # for further episodes, if there are steps left
    herd: int = 0  # play this many envs at once, which begin their episodes from the spares


@dataclass(frozen=True)
class Request:
    """One call. The rollout keeps what it has been sent, and its episode, until told others."""

    steps: int
    record: bool = False
    seconds: float = SLICE_SECONDS
    setup: Setup | None = None
    new_policy: bool = False
    policy: Ensemble | None = None
    start: Start | None = None
    carry_on: bool = False
    spares: tuple[Start, ...] | None = None
    opponents: tuple[Opponent, ...] = ()  # that it has not been sent before
    forget: tuple[str, ...] = ()  # the keys of others
    cast: Cast | None = None  # play nothing, but seat these for the lease's own resets and steps
    herd: int = 0

    def to_data(self) -> dict[str, Any]:
        """The farm adds the policy's members from its shelf, as `pack_member` made them."""
        data: dict[str, Any] = {"steps": self.steps, "record": self.record, "seconds": self.seconds}
        if self.setup:
            methods = {
                name: value for name, value in vars(self.setup).items() if name != "pipeline"
            }
            data |= {"version": VERSION, "stages": self.setup.pipeline.to_data(), **methods}
        if self.new_policy:
            data["policy"] = self.policy and self.policy.vote
        if self.start:
            data |= {"start": self.start.to_data(), "carry_on": self.carry_on}
        if self.spares is not None:
            data["spares"] = [start.to_data() for start in self.spares]
        if self.opponents:
            data["opponents"] = {one.key: vars(one) for one in self.opponents}
            data["forget"] = list(self.forget)
        if self.cast:
            data["cast"] = self.cast.to_data()
        return data | ({"herd": self.herd} if self.herd else {})

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Request":
        if data.get("version", VERSION) > VERSION:
            raise EnvfarmError(OLDER_FARM)
        methods = (data.get(name) for name in ("frame_limit", "shaping", "hindsight"))
        return cls(
            data.get("steps", 0),
            data.get("record", False),
            data.get("seconds", SLICE_SECONDS),
            Setup(Pipeline.from_data(data["stages"]), *methods) if "stages" in data else None,
            "policy" in data,
            _policy(data),
            Start.from_data(data["start"]) if "start" in data else None,
            data.get("carry_on", False),
            tuple(map(Start.from_data, data["spares"])) if "spares" in data else None,
            cast=Cast.from_data(data["cast"]) if "cast" in data else None,
            herd=data.get("herd", 0),
        )


def pack_member(member: Member) -> bytes:
    return wire.encode([member.specs(), member.arrays(), member.step])


def _policy(data: dict[str, Any]) -> Ensemble | None:
    if isinstance(policy := data.get("policy"), str):
        return Ensemble([Member.from_data(*wire.decode(one)) for one in data["shelved"]], policy)
    return Ensemble.from_data(*policy) if policy else None  # as older trainers send it


@dataclass(frozen=True)
class Chunk:
    """Consecutive steps of one episode. The arrays are empty unless it was recorded."""

    first: np.ndarray | None  # [features], if the episode began here
    actions: np.ndarray  # [steps, actions], in [-1, 1]
    rewards: np.ndarray  # [steps]
    frames: np.ndarray  # [steps, features], the observation after each action
    end: str  # as in `Bout`, or RAISED
    real_return: float  # of the episode so far
    length: int  # simulator frames in the episode so far
    seconds: dict[str, float] = field(default_factory=dict)  # resetting, simulating and acting
    notes: dict[str, Any] = field(default_factory=dict)  # on the whole episode, once it has ended
    relabels: np.ndarray | None = None  # [steps, goals, width], for hindsight
    place: int | None = None  # of its env in a herd
    spare: int | None = None  # which of the job's spares began it there

    def to_data(self) -> list[Any]:
        """Without names, which would outweigh the few steps of a slow simulator."""
        seconds = [self.seconds[name] for name in PHASES] if self.seconds else []
        return list((vars(self) | {"seconds": seconds}).values())

    @classmethod
    def from_data(cls, data: list[Any]) -> "Chunk":
        return cls(*data[:7], dict(zip(PHASES, data[7], strict=False)), *data[8:])  # type: ignore

    @property
    def info(self) -> dict[str, Any]:
        """The env's, at the last frame of a whole episode."""
        with suppress(EnvfarmError, KeyError):
            return wire.decode(self.notes["info"])
        return {}

    @property
    def outcome(self) -> int:
        """Of a whole game: 1 for a win, 0 for a draw, -1 for a loss."""
        return int(self.notes["figures"][f"last.{OUTCOME}"])

    @property
    def figures(self) -> dict[str, float]:
        """Of a whole episode."""
        success = self.notes.get("solved", self.end == SUCCEEDED)
        plain = self.real_return, float(success), float(self.end == FELL), self.length
        return dict(zip(PLAIN, plain, strict=True)) | self.notes.get("figures", {})


def pack_info(info: dict[str, Any]) -> bytes:
    """At once, since the env may reuse its arrays. Nothing in it can break the reply."""
    with suppress(Exception):
        return wire.encode(info, lossy=True)
    return b""


def reply(chunks: list[Chunk], version: int) -> Any:
    """A chunk for each episode, or for an earlier trainer the one that it expects."""
    if version == VERSION:
        return [chunk.to_data() for chunk in chunks]
    tables = [{n: v for n, v in vars(c).items() if n not in ("place", "spare")} for c in chunks]
    if version == 3:
        return tables
    data = tables[0] | ({"end": FELL} if chunks[0].end == SUCCEEDED else {})
    return data if version == 2 else {name: data[name] for name in _FIRST_FIELDS}
