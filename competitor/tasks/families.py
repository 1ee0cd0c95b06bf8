"""The simulators whose ids work bare: their tasks, and whether this machine can run them."""

import importlib
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib.util import find_spec

import gymnasium

from competitor.errors import CompetitorError
from competitor.tasks import CHASE_TAG, PRACTICE, atari, slime
from competitor.tasks.osim import install, run
from envfarm.errors import EnvfarmError, summary


@dataclass(frozen=True)
class Family:
    name: str
    packages: str  # what to give `pip install`
    simulator: str  # the module that it cannot run without
    registrar: str  # the module that registers its ids, and holds their envs
    tasks: Mapping[str, str]  # the ids to know first, and what each is

    def lack(self) -> str | None:
        """What to do before its tasks can run, if anything. This imports no simulator."""
        if not find_spec(self.simulator):
            return f"Run `pip install {self.packages}`."
        if self.simulator == "opensim":
            try:
                install.model_file(run.MODEL)
            except EnvfarmError as error:
                return str(error)
        return None

    def all_ids(self) -> list[str]:
        """Every id that the installed simulator registers."""
        try:
            with redirect_stdout(sys.stderr):  # some greet their user
                importlib.import_module(self.registrar)
        except Exception as error:
            raise CompetitorError(
                f"{self.name} is installed, but cannot be imported: {summary(error)}. "
                f"Try `pip install --force-reinstall {self.packages}`."
            ) from None
        return sorted(
            env_id
            for env_id, spec in gymnasium.registry.items()
            if getattr(spec.entry_point, "__module__", str(spec.entry_point)).startswith(
                self.registrar
            )
        )


FAMILIES = (
    Family(
        "OpenSim",
        install.PACKAGES,
        "opensim",
        "competitor.tasks.osim",
        {
            "OsimRun-v0": "Learning to Run, 2017: run over obstacles, with 18 muscles",
            "OsimProsthetics-v0": "AI for Prosthetics, 2018: match a velocity, with 19 muscles",
            "OsimArm-v0": "Reach a target, with 6 muscles",
        },
    ),
    Family(
        "MyoSuite",
        "myosuite",
        "myosuite",
        "myosuite",
        {
            "myoElbowPose1D6MRandom-v0": "MyoChallenge 2026: hold an elbow angle, with 6 muscles",
            "myoHandReachRandom-v0": "Bring five fingertips to their targets, with 39 muscles",
            "myoHandObjHoldRandom-v0": "Hold an object at a target, with 39 muscles",
            "myoLegWalk-v0": "Walk, with 80 muscles",
            CHASE_TAG: "MyoChallenge 2026, a game of two: tag or flee, with 354 muscles",
            PRACTICE: "ChaseTag for one: walk to a point, or away from it",
        },
    ),
    Family(
        "MuJoCo",
        "'gymnasium[mujoco]'",
        "mujoco",
        "gymnasium.envs.mujoco",
        {
            "HalfCheetah-v5": "Run on a front and a back leg, with 6 motors",
            "Ant-v5": "Walk on four legs, with 8 motors",
            "Humanoid-v5": "Walk on two legs, with 17 motors",
        },
    ),
    Family(
        "PyBullet",
        "pybullet-envs-gymnasium",
        "pybullet_envs_gymnasium",
        "pybullet_envs_gymnasium",
        {
            "HopperBulletEnv-v0": "Hop on one leg",
            "Walker2DBulletEnv-v0": "Walk on two legs, in a plane",
            "HalfCheetahBulletEnv-v0": "Run on a front and a back leg, in a plane",
            "AntBulletEnv-v0": "Walk on four legs",
            "HumanoidBulletEnv-v0": "Walk on two legs",
        },
    ),
    Family(
        "Atari",
        atari.PACKAGES,
        "ale_py",
        "competitor.tasks.atari",
        {"Atari/Pong-v0": "Play Pong from 84 by 84 pixels; the other games are named alike"},
    ),
    Family(
        "Slime Volleyball",
        slime.PACKAGES,
        "slimevolleygym",
        "competitor.tasks.slime",
        {"SlimeVolley-v0": "A game of two: keep the ball off your own side"},
    ),
    Family(
        "Grid worlds",
        "competitor",
        "competitor",
        "competitor.tasks.grid",
        {"Grid-v0": "Find a goal in a maze; a family of tasks for --algo distral"},
    ),
    Family(
        "Bit flipping",
        "competitor",
        "competitor",
        "competitor.tasks.bits",
        {"BitFlip-v0": "Match 15 bits; a goal env for --hindsight"},
    ),
)
