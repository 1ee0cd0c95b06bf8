"""What PyBullet's walkers need from us: a clean reset, and names for their values."""

from typing import Any

_BODY = (
    "height",
    "heading.sin",
    "heading.cos",
    *(f"speed[{i}]" for i in range(3)),
    "roll",
    "pitch",
)


def is_walker(env: Any) -> bool:
    ours = type(env).__module__.startswith("pybullet_envs")
    return ours and getattr(env, "stateId", -1) >= 0 and hasattr(env.robot, "foot_list")


def forget_contacts(walker: Any) -> None:
    """Contact points outlive a reset, and sway the odd episode by the one before it.

    Lifting the robot clear drops them. The reset then restores its saved pose.
    """
    for body in walker.robot.objects:
        walker._p.resetBasePositionAndOrientation(body, [0, 0, 100], [0, 0, 0, 1])
    walker._p.performCollisionDetection()


def names(walker: Any) -> dict[str, list[str]]:
    joints = [joint.joint_name for joint in walker.robot.ordered_joints]
    moving = [f"joint_{kind}.{joint}" for joint in joints for kind in ("pos", "vel")]
    feet = [f"contact.{foot}" for foot in walker.robot.foot_list]
    return {"observation_names": [*_BODY, *moving, *feet], "action_names": joints}
