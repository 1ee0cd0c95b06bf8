"""What we know of particular graders: how they differ from the env that one trains on."""

from typing import NamedTuple

from competitor.errors import SettingsError
from competitor.settings import number
from envfarm.envs import ids

Clip = tuple[float, float]


class Rules(NamedTuple):
    name: str  # the organisers' name for the task
    env_id: str
    features: int
    actions: int
    clip: Clip | None  # where it is not the env's own bounds
    player: str | None = None  # in a game, the entry's seat
    bouts: int | None = None  # in a challenge


# From the participant guide, MyoHub/mc26eval. Both graders run one ONNX graph, with no state.
MYOCHALLENGE = (
    Rules("elbowflexion", "myoElbowPose1D6MRandom-v0", 9, 6, (0.0, 1.0)),
    Rules("chasetag", "myoChallengeChaseTagFBVs-v0", 546, 354, None, "agent_0", 6),
)


def rules_for(task: str) -> Rules | None:
    """By the env's id, or by the organisers' name."""
    name = ids.split(task)[1]
    return next((r for r in MYOCHALLENGE if name == r.env_id or task.lower() == r.name), None)


def checked_clip(clip: Clip | None, env_id: str) -> Clip | None:
    """The range given, or else that of the env's grader, if we know of one."""
    if clip is None:
        return rules.clip if (rules := rules_for(env_id)) else None
    low, high = (number("--clip", bound, float) for bound in clip)
    if low > high:
        raise SettingsError(f"--clip takes the low bound first: --clip {high:g} {low:g}.")
    return low, high
