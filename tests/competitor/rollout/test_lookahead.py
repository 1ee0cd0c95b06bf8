"""A runner that plays its steps on the twin first."""

from dataclasses import replace
from importlib.util import find_spec

import gymnasium
import numpy as np
import pytest
from support import fails, succeeds

import competitor
import envfarm
from competitor.policy.ace import Ensemble
from competitor.tasks.osim.shadow import SUBSTEPS, Shadow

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


def test_a_shadow_forgets_what_a_stale_first_observation_showed():
    env, shadow = gymnasium.make("OsimRun-v0", **COURSE, substeps=SUBSTEPS), Shadow()
    stale, fresh = (env.reset(seed=seed)[0] for seed in (1, 2))
    shadow.begin(stale)
    for observation in (stale, fresh):
        assert shadow.follow(observation)
    action = np.full(18, 0.5)
    assert shadow.advance(action, 1) == pytest.approx(env.step(action)[0], abs=1e-4)


def test_it_falls_less_often_than_the_actor_alone():
    agent, env = competitor.load(RUN), gymnasium.make("OsimRun-v0", **COURSE, obstacle_size=1.3)
    alone, wary = (
        sum(player.play(env, seed=seed).fell for seed in range(30))
        for player in (agent, agent.looking_ahead(0))
    )
    assert wary < alone


def test_it_refuses_to_play_other_actions_than_it_planned():
    agent, env = competitor.load(RUN).looking_ahead(0), gymnasium.make("OsimRun-v0", **COURSE)
    skipping = envfarm.fastenv(env, 2)
    for where, options in (
        (env, {"noise_level": 0.1}),
        (env, {"action_repeat": 2}),
        (skipping, {}),
    ):
        with pytest.raises(competitor.CompetitorError, match="as planned"):
            agent.play(where, **options)
    assert agent.repeating(2).play(skipping, frame_limit=10).length == 10


def test_trying_plans_is_quicker_and_a_farm_plays_them_alike():
    agent, env = competitor.load(RUN), gymnasium.make("OsimRun-v0", **COURSE)
    here = agent.looking_ahead(12).play(env, seed=0).reward
    assert here > agent.play(env, seed=0).reward + 0.5
    there = competitor.evaluate(RUN, episodes=1, env_args=COURSE, look_ahead=12)
    assert there["agent"].endswith("--look-ahead 12")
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
