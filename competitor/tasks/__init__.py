"""Simulators that we know, and their presets. Importing this registers our ids with Gymnasium."""

import gymnasium

# Named as text, so that nothing of OpenSim is imported until an env is built.
gymnasium.register("OsimRun-v0", "competitor.tasks.osim.run:Run", max_episode_steps=1000)
gymnasium.register(
    "OsimProsthetics-v0", "competitor.tasks.osim.prosthetics:Prosthetics", max_episode_steps=1000
)
gymnasium.register("OsimArm-v0", "competitor.tasks.osim.arm:Arm", max_episode_steps=200)
