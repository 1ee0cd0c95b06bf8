"""The settings that every run has, whatever its learner."""

import os
from argparse import ArgumentTypeError
from dataclasses import dataclass
from typing import Any

from competitor import figures
from competitor.config import curriculum, milestones
from competitor.errors import SettingsError
from competitor.learners.settings import HeadSettings
from competitor.memory.settings import MemorySettings
from competitor.rollout.settings import NoiseSettings
from competitor.settings import bounds, duration, flag, lines, setting, shown, text, texts
from envfarm import limits
from envfarm.commandline import pair

VOTES = ("mean", "normalised", "blend")  # those of `competitor.policy.ace`, which imports NumPy
MOST_MEMBERS = 100
MOST_CONTENDERS = 8
TRACKERS = ("wandb", "mlflow")
STATELESS = {
    "action_repeat": 1,
    "window_length": 1,
    "differences": (),
    "earlier": (),
    "pixel_differences": False,
}


def _listed(doc: str, form: str = "PATTERN") -> Any:
    return setting((), doc, read=texts, form=form)


def _places(name: str, value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(text(name, os.fspath(i) if isinstance(i, os.PathLike) else i) for i in items)


def _contenders(name: str, value: Any) -> tuple[str, ...]:
    if len(found := _places(name, value)) > MOST_CONTENDERS:
        raise SettingsError(f"{name} takes at most {MOST_CONTENDERS}. Name fewer.")
    return found


def _pairs(name: str, value: Any) -> tuple[str, ...]:
    found = tuple(item for item in texts(name, value) if item.lower() != "none")
    try:
        dict(map(pair, found))
    except ArgumentTypeError as error:
        raise SettingsError(f"{name}: {error}.") from None
    return found


def _trackers(name: str, value: Any) -> tuple[str, ...]:
    wanted = {word.lower() for word in texts(name, value)} - {"none"}
    for unknown in wanted - {*TRACKERS}:
        raise SettingsError(f"{name} must be {' or '.join(TRACKERS)}, not {shown(unknown)}.")
    return tuple(sorted(wanted))


@dataclass(frozen=True)
class RunSettings(HeadSettings, MemorySettings, NoiseSettings):
    """run"""

    # What to do. A step is one decision of the agent.
    steps: int = setting(1_000_000, "decisions in the whole run", low=1, resumable=True)
    target_reward: float | None = setting(
        None, "stop once a validation averages this; `none` lifts it", resumable=True
    )
    score_by: str = setting(
        figures.RETURN,
        "what validations go by: success, info.KEY, last.KEY and so on; -NAME if lower is better",
        read=figures.read_name,
        form="FIGURE",
    )
    time_limit: float | None = setting(
        None,
        "stop after this long, such as 8h; a resume gets as long again",
        resumable=True,
        read=duration,
        form="TIME",
    )
    seed: int = setting(0, "seed of the weights, episodes and noise", low=0)
    algo: str = setting(
        "ddpg",
        "the learner, with defaults of its own; dqn for discrete actions, tqc for big bodies",
        read=lambda name, value: text(name, value).lower(),
        form="NAME",
    )

    # The pipeline. The bounds are those of `competitor.policy.pipeline`, which imports NumPy.
    action_repeat: int = setting(1, "simulator frames for each decision", low=1, high=1000)
    window_length: int = setting(1, "observations that the agent sees at once", low=1, high=64)
    stateless: bool = setting(False, "no frame skip or window, so that the agent exports to ONNX")
    max_episode_length: int | None = setting(
        None, "cut episodes after this many frames (10000 if the env declares no limit)", low=1
    )

    action_range: tuple[float, ...] | None = setting(
        None, "use only this part of the env's actions", read=bounds, form="LOW,HIGH"
    )
    group: tuple[str, ...] = setting(
        (), "drive these actions with one output; may be repeated", read=lines, form="'PATTERN ...'"
    )
    keep: tuple[str, ...] = _listed("the features to use (default: all); may be repeated")
    drop: tuple[str, ...] = _listed("features to leave out")
    relative: tuple[str, ...] = _listed("subtract a body's coordinates", "[PATTERN=]BODY")
    heading: tuple[str, ...] = _listed("a body's quaternion, then vectors to see from its heading")
    differences: tuple[str, ...] = _listed("add the change in these since the last decision")
    earlier: tuple[str, ...] = _listed("add these as they were N decisions ago", "PATTERN@N")

    # The bounds are those of `competitor.policy.pixels`.
    pixels: int | None = setting(
        None,
        "the side of the encoder's pictures (default: theirs, up to 84); `none` flattens them",
        low=8,
        high=256,
    )
    grey: bool = setting(True, "make those pictures grey")
    pixel_differences: bool = setting(False, "see only their change since the last decision")

    # Methods that change what is learnt from
    shape: tuple[str, ...] = _listed("add to the reward, as in '-0.1 * square(action)'", "TERM")
    shaper: str | None = setting(
        None, "a function on the farm that gives the reward", read=text, form="NAME"
    )
    demonstrations: tuple[str, ...] = setting(
        (),
        "start the memory with these episodes, from `evaluate --record` or Minari",
        read=_places,
        form="DIR|ID",
    )
    mirror: bool = setting(False, "also learn from each transition with left and right swapped")
    mirror_pairs: tuple[str, ...] = _listed("further words for the two sides", "THIS=THAT")
    mirror_flip: tuple[str, ...] = _listed("actions, or features, that change sign in the mirror")
    stage: tuple[curriculum.Stage, ...] = setting(
        (),
        "a curriculum's next stage, as in 'at_score = 5, env_args = {level = 2}'",
        resumable=True,
        read=curriculum.read_stages,
        form="TABLE",
    )
    restart_unless: tuple[str, ...] = setting(
        (),
        "start the learner afresh unless it validates at that score within those steps",
        read=milestones.read,
        form="SCORE@STEPS",
    )
    stuck_below: float | None = setting(
        None,
        "or if it stalls below this, early on (default: half of a registered reward threshold)",
        resumable=True,
    )

    # Games of two players
    opponent: tuple[str, ...] = setting(
        (),
        "in a game: runs, agents, .onnx files, scripted players, or self (default: self)",
        read=_contenders,
        form="WHO...",
    )
    panel: tuple[str, ...] = setting(
        (),
        "whom validation plays (default: the opponents, and in self-play its own past)",
        read=_contenders,
        form="WHO...",
    )

    # Pace
    warmup: int = setting(2500, "steps of random actions before learning starts", low=0)
    warmup_hold: int = setting(
        1, "each of its episodes holds them for up to this many decisions", low=1, high=1000
    )
    updates_per_step: float = setting(
        1.0, "the most updates for each step", low=0.001, high=1000, resumable=True
    )
    run_ahead: float | None = setting(
        None,
        "simulators may outpace the learner by this factor (default: 2, or more with many of them)",
        low=1,
        high=1e6,
        resumable=True,
    )
    reproducible: bool = setting(False, "same seed, settings and workers give the same weights")

    # Snapshots and validation
    ace: int = setting(5, "most actors in the ensemble; 0 for none", low=0, high=MOST_MEMBERS)
    vote: str = setting("blend", "how the ensemble's critics choose", choices=VOTES)
    validate_interval: int | None = setting(
        None,
        "steps between validations (default: mostly a tenth of --steps, from 2000 to 25000)",
        low=1,
        resumable=True,
    )
    validate_episodes: int = setting(
        5, "episodes in a validation; 0 for none", low=0, high=10_000, resumable=True
    )
    check: tuple[str, ...] = setting(
        (),
        "now and then also score the best agent with these env arguments",
        resumable=True,
        read=_pairs,
        form="KEY=VALUE",
    )
    check_interval: int = setting(100_000, "fewest steps between those", low=1, resumable=True)
    check_episodes: int = setting(2, "episodes in each", low=1, high=10_000, resumable=True)
    film: bool = setting(False, "show a film of each validation in TensorBoard", resumable=True)
    keep_snapshots: int | None = setting(
        20,
        "keep this many newest snapshots, and as many best; `none` keeps all",
        low=1,
        resumable=True,
    )
    snapshot_interval: int | None = setting(
        None, "steps between further snapshots, which are not validated", low=1, resumable=True
    )
    track: tuple[str, ...] = setting(
        (), "also log the curves there", resumable=True, read=_trackers, form="|".join(TRACKERS)
    )
    checkpoint_seconds: float = setting(120.0, "time between checkpoints", low=0.1, resumable=True)

    # Machines
    workers: int | None = setting(
        None,
        "most simulators to use (default: the cores, or the farms' free slots)",
        low=1,
        high=limits.MAX_WORKERS,
        resumable=True,
    )
    envs_per_worker: int = setting(
        1,
        "copies of a quick env that each worker steps with one pass of the policy",
        low=1,
        high=limits.MAX_COPIES,
        resumable=True,
    )
    step_timeout: float = setting(
        limits.STEP_TIMEOUT,
        "seconds that the embedded farm allows a frame or a reset",
        low=0.1,
        high=limits.MAX_TIMEOUT,
        resumable=True,
    )
    recycle_memory: float | None = setting(
        None,
        "MB of growth after which the embedded farm replaces a simulator (default: up to 512)",
        low=0,
        resumable=True,
    )
    recycle_steps: int | None = setting(
        None, "or frames after which it does", low=1, resumable=True
    )
    recycle_episodes: int | None = setting(None, "or episodes", low=1, resumable=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.parameter_noise_share + self.noiseless_share > 1 + 1e-9:
            raise SettingsError("--parameter-noise-share and --noiseless-share add up to over 1.")
        if not self.validate_episodes and any("at_step" not in stage for stage in self.stage):
            raise SettingsError(
                "A stage that has no at_step needs validation, to begin. "
                "Give it an at_step, or raise --validate-episodes."
            )
        if self.restart_unless and not self.validate_episodes:
            raise SettingsError("--restart-unless needs validation. Raise --validate-episodes.")
        for name, plain in STATELESS.items():
            if self.stateless and getattr(self, name) != plain:
                raise SettingsError(
                    f"{flag(name)} makes the agent keep state between steps, "
                    "which --stateless rules out. Leave it out, or give --no-stateless."
                )

    def is_met_by(self, score: float | None) -> bool:
        """Whether there is a target, and `score` reaches it."""
        return self.target_reward is not None and score is not None and score >= self.target_reward

    @property
    def self_play(self) -> bool:
        """If it is a game."""
        return not self.opponent or "self" in map(str.lower, self.opponent)

    @property
    def recycling(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.startswith("recycle_")}

    @property
    def validation_steps(self) -> int:
        return self.validate_interval or min(max(self.steps // 10, 2000), 25_000)
