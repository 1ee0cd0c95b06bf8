"""DDPG: its settings, and what the loop must know of it."""

from dataclasses import dataclass
from typing import Any

from competitor.errors import SettingsError
from competitor.learners.algorithm import CROWD, Algorithm, Situation
from competitor.learners.settings import ActorSettings, ReplaySettings
from competitor.settings import setting


@dataclass(frozen=True)
class DDPGSettings(ActorSettings, ReplaySettings):
    """DDPG"""

    # Networks
    critic_hidden: int | None = setting(
        None,
        "units in each of the critics' hidden layers (default: --hidden; 256 in long tqc runs)",
        low=1,
        high=4096,
    )
    deviation: float | None = setting(
        None,
        "make the actor stochastic, with the entropy of a Gaussian of this deviation",
        low=0.02,
        high=0.45,
    )
    batch_norm: bool = setting(False, "the critics have BatchNorm, and weights of a fixed length")
    gate_pace: float = setting(
        0.0,
        "learn a factor on each input, at this many times the learning rate; 0 for none",
        low=0,
        high=100,
    )
    foresight: float = setting(
        0.0, "critics also learn how features change, at a weight such as 3", low=0, high=1000
    )
    critics: int = setting(2, "critics trained side by side", low=1, high=16)
    quantiles: int = setting(16, "outputs of each critic; 1 is a plain Q value", low=1, high=256)

    # Targets
    dropped_quantiles: int = setting(
        0, "highest of the critics' pooled outputs left out of the target", low=0
    )
    dropped_for_falls: int = setting(
        0, "up to this many more of them, the more often episodes end in a loss", low=0
    )
    wary: bool = setting(
        False, "where the critics disagree, targets and actor go by the lowest", resumable=True
    )
    bounded: bool = setting(
        False, "keep targets within the returns that the rewards so far allow", resumable=True
    )
    target_noise: float = setting(
        0.1, "noise on the target's action", low=0, high=1, resumable=True
    )
    target_actor: bool = setting(False, "bootstrap with a slow copy of the actor")

    # Optimisation
    halve_at: int | None = setting(
        None,
        "halve the learning rates after this many updates, and at 3 and 9 times as many",
        low=1,
        resumable=True,
    )
    actor_delay: int = setting(2, "critic updates for each actor update", low=1)
    saturation_penalty: float = setting(
        0.02, "penalty on the actor's squared output before the tanh", low=0, resumable=True
    )
    fused: bool = setting(True, "on a CPU, update in the C kernel, not in torch", resumable=True)
    bfloat16: bool = setting(
        False, "the kernel rounds its products' factors, where that is faster", resumable=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        pooled = self.critics * self.quantiles
        if self.dropped_quantiles >= pooled:
            raise SettingsError(
                f"--dropped-quantiles {self.dropped_quantiles} leaves none of the {pooled} that "
                f"--critics and --quantiles give. Set it below {pooled}."
            )


# DDPG as first published (arXiv 1509.02971): one plain critic and one-step targets.
CLASSIC: dict[str, Any] = {
    "layer_norm": False,
    "critics": 1,
    "quantiles": 1,
    "discount": 0.99,
    "n_step": 1,
    "dropped_quantiles": 0,
    "target_noise": 0.0,
    "target_actor": True,
    "tau": 0.001,
    "actor_lr": 1e-4,
    "actor_delay": 1,
    "saturation_penalty": 0.0,
}

# For big bodies: a stochastic actor with truncated quantile critics (arXiv 2005.04269).
TQC: dict[str, Any] = {
    "batch_norm": True,
    "bfloat16": True,
    "bounded": True,
    "gate_pace": 20.0,
    "deviation": 0.08,
    "halve_at": 40_000,
    "wary": True,
    "saturation_penalty": 0.2,
    "noise_correlation": 0.0,
}
# Whoever gives one of these has plain DDPG in mind.
_OF_DDPG = {"noise", "parameter_noise_share", "target_noise", "critics", "quantiles", "hindsight"}


# More noise, and less of a pull towards small actions.
_BOLDER = {"saturation_penalty": 0.02, "deviation": 0.15}
# A small walker's best gait needs every frame and a wide critic. With a stochastic actor or any
# caution in its targets, it would often stand still.
_EVERY_FRAME = {
    "action_repeat": 1,
    "deviation": None,
    "noise_correlation": 0.5,
    "wary": False,
    "saturation_penalty": 0.02,
    "discount": 0.98,
    "tau": 0.1,
    "critic_hidden": 256,
    "foresight": 3.0,
    "updates_per_step": 0.35,
    "run_ahead": 1,
    "halve_at": 50_000,
    "averaging": 2000,
    "validate_interval": 50_000,
}


def _is_small_walker(s: Situation) -> bool:
    brief = s.decisions / s.finer < 1000
    return 3 <= s.actions <= 12 and s.decisions >= 500 and (s.actions < 6 or brief)


def _is_big(s: Situation) -> bool:
    return s.actions >= 30 or (s.actions >= 6 and s.decisions >= 1000 and not _is_small_walker(s))


def _is_a_long_walk(s: Situation) -> bool:
    """Demonstrations were recorded at some frame skip, most likely the preset's."""
    otherwise = s.workers or {"hindsight", "demonstrations"} & {*s.given}
    return _is_small_walker(s) and s.steps >= 250_000 and not otherwise


def _repays_its_cost(s: Situation) -> bool:
    """It needs far fewer steps than `ddpg`, at twice the cost of an update. On farms, steps are
    taken to be dear."""
    dear = s.workers > 0 and _is_small_walker(s) and s.steps >= 20_000
    big = _is_big(s) and s.steps >= 50_000
    return _is_a_long_walk(s) or ((dear or big) and not _OF_DDPG & {*s.given})


def _by_body(s: Situation) -> dict[str, Any]:
    if _is_small_walker(s):
        if not _is_a_long_walk(s):
            return _BOLDER
        return _EVERY_FRAME | _by_legs(s)
    if s.actions >= 30 and 0 < s.decisions <= 100:  # a hand
        return _by_length(s) | _BOLDER | {"n_step": 2, "actor_lr": 3e-4}
    if s.actions >= 30:  # other muscles, whose many features make a wide critic dear
        return _by_length(s) | _BOLDER
    if s.actions <= 6:  # a cheetah that is quick to change ends on its back, or rears
        wide = _by_budget(s)
        sparing = {"updates_per_step": 0.5} if wide else {}  # its steps are cheap beside those
        return _by_length(s) | wide | sparing | _BOLDER | {"n_step": 1, "actor_lr": 3e-4}
    return _by_length(s) | _by_budget(s)


def _by_legs(s: Situation) -> dict[str, Any]:
    if s.actions > 6:  # such as an ant, which seldom falls even under much noise
        return {"n_step": 3, "noise": 0.6}
    if s.actions > 3:  # two steps together learn sooner; with a longer view it may stand still
        return {"n_step": 2, "discount": 0.97, "tau": 0.05}
    # One leg cannot stand still for long, but with under a second in view it takes falls for speed.
    return {"discount": 0.99, "n_step": 3} if s.rate >= 100 else {"discount": 0.985, "n_step": 2}


def _by_budget(s: Situation) -> dict[str, Any]:
    """Small networks learn sooner, and level off lower."""
    if s.steps < 1_000_000:
        return {}
    return {"critic_hidden": 256, "batch_size": 256, "halve_at": 120_000, "averaging": 5000}


def _by_length(s: Situation) -> dict[str, Any]:
    """The longer its episodes, the further it looks ahead."""
    decisions = s.decisions or 1000
    return {
        "discount": round(min(max(1 - 2.5 / decisions, 0.95), 0.99), 3),
        "n_step": min(max(int(decisions // 50), 1), 3),
        "warmup": int(min(5000, max(decisions * 50, 2500), max(s.steps // 5, 100))),
    }


def _for_a_far_goal(s: Situation) -> dict[str, Any]:
    """With a long time for few actions, reward may lie where jitter on the spot never gets."""
    if s.actions > 2 or s.decisions < 500 or s.steps < 20_000:
        return {}
    return {"warmup": min(10_000, s.steps // 3), "warmup_hold": 64, "discount": 0.99, "n_step": 5}


def _for_a_crowd(s: Situation) -> dict[str, Any]:
    """Many episodes at once answer a change in the actor late, so it must change calmly."""
    if s.workers < CROWD:
        return {}
    return {"actor_lr": 3e-4, "n_step": 3, "discount": 0.98}


def _as_needed(s: Situation) -> dict[str, Any]:
    return _for_a_crowd(s) | _for_a_far_goal(s)


_LEARNER = f"{__name__}.update:DDPG"
_PLAIN_RUN = {"recency": 0, "centre_rewards": False, "averaging": 0}
ALGORITHMS = {
    "ddpg": Algorithm(_LEARNER, DDPGSettings, rank=1, suits=_as_needed),
    "tqc": Algorithm(
        _LEARNER, DDPGSettings, TQC, lead=4, rank=7, claims=_repays_its_cost, suits=_by_body
    ),
    "classic-ddpg": Algorithm(_LEARNER, DDPGSettings, CLASSIC | _PLAIN_RUN, rank=2),
}
