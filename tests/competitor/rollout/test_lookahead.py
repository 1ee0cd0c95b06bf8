"""A runner that plays its steps on the twin first."""

from dataclasses import replace
from importlib.util import find_spec

import gymnasium
import numpy as np
import pytest
from support import fails, succeeds

import competitor
from competitor.policy.ace import Ensemble
from competitor.tasks.osim.shadow import Shadow

RUN = "zoo:OsimRun-v0"
COURSE = {"engine": "twin", "max_obstacles": 10}

pytestmark = pytest.mark.skipif(not find_spec("opensim"), reason="needs OpenSim")


def test_a_shadow_foresees_opensim_from_its_observations_alone():
    agent, env, shadow = competitor.load(RUN), gymnasium.make("OsimRun-v0"), Shadow()
    observation, _ = env.reset(seed=0)
    shadow.begin(observation)
    sightings = 0
    for _ in range(30):
        sightings += shadow.follow(observation)
        action = agent.pipeline.scale(agent.decide(observation.astype(np.float32)))
        shadow.advance(action, 4)
        for _ in range(4):
            observation = env.step(action)[0]
        angles = shadow.twin.probe(env.unwrapped.observation_names[6:12])()
        assert angles == pytest.approx(observation[6:12], abs=0.02)
    passed = sum(x + radius < observation[1] - 0.2 for x, _, radius in env.unwrapped.obstacles)
    assert passed >= 1
    assert min(passed + 1, 3) <= sightings <= 3


def test_it_stays_up_on_most_courses_where_the_actor_alone_falls():
    agent, env = competitor.load(RUN), gymnasium.make("OsimRun-v0", **COURSE, obstacle_size=1.3)
    fatal = [seed for seed in range(60) if agent.play(env, seed=seed, frame_limit=400).fell]
    wary = agent.looking_ahead(0)
    falls = sum(wary.play(env, seed=seed, frame_limit=400).fell for seed in fatal)
    assert len(fatal) >= 4
    assert falls <= len(fatal) / 2


def test_trying_plans_is_quicker_and_a_farm_plays_them_alike():
    agent, env = competitor.load(RUN), gymnasium.make("OsimRun-v0", **COURSE)
    here = agent.looking_ahead(12).play(env, seed=0).reward
    assert here > agent.play(env, seed=0).reward + 1
    there = competitor.evaluate(RUN, episodes=1, env_args=COURSE, look_ahead=12)
    assert there["mean"] == pytest.approx(here)


def test_a_film_may_look_ahead(tmp_path):
    film = tmp_path / "run.mp4"
    flags = "--env-arg", "engine=twin", "max_episode_steps=40", "--look-ahead", "2"
    assert "40 frames" in succeeds("competitor", "play", RUN, *flags, "--video", film)
    assert film.stat().st_size


def test_an_agent_that_cannot_look_ahead_is_refused(tmp_path):
    agent = competitor.load(RUN)
    agent.policy = Ensemble([replace(agent.policy.members[0], critic={})])
    agent.save(student := tmp_path / "student.agent")
    for source, tries, cause in (
        ("zoo:HopperBulletEnv-v0", "0", "OsimRun-v0"),
        (student, "0", "needs a critic"),
        (RUN, "many", "--look-ahead"),
    ):
        assert cause in fails("competitor", "evaluate", source, "--look-ahead", tries)
