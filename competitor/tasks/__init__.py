"""Simulators that we know, and their presets. Importing this registers our ids with Gymnasium."""

import gymnasium

from competitor.tasks import atari

CHASE_TAG = "myoChallengeChaseTagFBVs-v0"
PRACTICE = "ChaseTagPractice-v0"

# Named as text, so that nothing of OpenSim is imported until an env is built.
gymnasium.register("OsimRun-v0", "competitor.tasks.osim.run:Run", max_episode_steps=1000)
gymnasium.register(
    "OsimProsthetics-v0", "competitor.tasks.osim.prosthetics:Prosthetics", max_episode_steps=1000
)
gymnasium.register("OsimArm-v0", "competitor.tasks.osim.arm:Arm", max_episode_steps=200)
gymnasium.register("Grid-v0", "competitor.tasks.grid:Grid", max_episode_steps=100)
gymnasium.register("BitFlip-v0", "competitor.tasks.bits:BitFlip", max_episode_steps=100)
gymnasium.register("SlimeVolley-v0", "competitor.tasks.slime:SlimeVolley", max_episode_steps=3000)
gymnasium.register(PRACTICE, "competitor.tasks.practice:Practice", max_episode_steps=1000)
if CHASE_TAG not in gymnasium.registry:  # in place of MyoSuite's, which downloads a data set
    gymnasium.register(CHASE_TAG, "competitor.tasks.chase_tag:ChaseTag")
for env_id, rom in atari.games().items():
    limit = atari.MOST_FRAMES // atari.SKIP
    gymnasium.register(
        env_id, "competitor.tasks.atari:make", max_episode_steps=limit, kwargs={"game": rom}
    )
