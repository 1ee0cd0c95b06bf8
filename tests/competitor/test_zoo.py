"""The agents that come with the project, and `zoo:NAME` in each command."""

import json
import re
import statistics
from importlib.util import find_spec

import gymnasium
import pytest
from support import fails, succeeds

import competitor
import competitor.tasks
from competitor import storage, zoo
from competitor.settings import read_config

RUN = "zoo:OsimRun-v0"
TWIN = ("--env-arg", "engine=twin")

needs_opensim = pytest.mark.skipif(not find_spec("opensim"), reason="needs OpenSim")


@pytest.mark.parametrize("name", zoo.names())
def test_an_agent_is_small_plays_the_stock_task_and_has_a_recipe_and_a_card(name):
    source = zoo.PREFIX + name
    agent = competitor.load(source)
    assert zoo.locate(source).stat().st_size < 2_000_000
    env, variant, _ = name.partition("-round")
    judged = {"reset_type": "random"} if "LegWalk" in name else {}
    assert (agent.task.id, agent.task.args) == (env, {"difficulty": 1} if variant else judged)
    recipe = read_config(zoo.locate(source, zoo.RECIPE))
    card = storage.read_json(zoo.locate(source, zoo.CARD), "zoo card")
    assert (recipe["env"], card["agent"]) == (env, str(agent))
    given = re.search(r"--steps (\d+)", card["results"][0].get("line", ""))  # it may stop short
    taken = max(line.get("steps", 0) for line in card["results"])
    assert taken <= recipe["steps"] == (int(given[1]) if given else taken)


def test_the_zoo_stays_under_eight_megabytes():
    assert sum(zoo.locate(zoo.PREFIX + name).stat().st_size for name in zoo.names()) < 8e6


def test_a_name_may_be_in_any_case_and_a_file_of_that_name_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert zoo.locate(RUN.upper()) == zoo.locate(RUN) != tmp_path / RUN
    (tmp_path / RUN).touch()
    assert zoo.locate(RUN).absolute() == tmp_path / RUN


def test_an_unknown_name_is_refused_with_those_that_there_are(tmp_path):
    message = fails("competitor", "train", "--config", "zoo:../tasks", "--out", tmp_path / "run")
    assert "no agent '../tasks'" in message
    assert RUN in message
    with pytest.raises(competitor.CompetitorError, match=f"no agent 'Run'.*{RUN}"):
        competitor.load("zoo:Run")


def test_the_slime_holds_its_own_against_the_built_in_player():
    found = competitor.evaluate("zoo:SlimeVolley-v0", episodes=4, workers=1)
    assert (found["opponent"], found["lengths"]) == ("built-in", [3000] * 4)
    assert found["mean"] > -2.5  # random play gets -4.9


@needs_opensim
def test_the_runner_runs_on_the_twin():
    few = ("--episodes", 3, "--workers", 1)
    found = json.loads(succeeds("competitor", "evaluate", RUN, *TWIN, *few, "--json"))
    assert statistics.median(found["returns"]) > 40


@needs_opensim
def test_the_prosthetic_walker_lasts_round_1_on_the_twin():
    agent = competitor.load("zoo:OsimProsthetics-v0")
    assert agent.play(gymnasium.make(agent.task.id, engine="twin"), seed=0).reward > 2380


@needs_opensim
def test_the_walker_of_round_2_follows_its_target_on_the_twin():
    agent = competitor.load("zoo:OsimProsthetics-v0-round2")
    env = gymnasium.make(agent.task.id, engine="twin", difficulty=1)
    assert agent.play(env, seed=0).reward > 9500  # standing still earns about 8,400


@needs_opensim
def test_the_runner_sets_off_on_opensim_as_on_the_twin():
    agent = competitor.load(RUN)
    real, twin = (
        agent.play(gymnasium.make(agent.task.id, engine=engine), seed=0, frame_limit=50).reward
        for engine in ("opensim", "twin")
    )
    assert real > 0.2
    assert twin == pytest.approx(real, abs=0.02)


@needs_opensim
def test_the_recipe_trains_on_the_twin_with_hardships_that_scoring_leaves_out(tmp_path):
    short = {"steps": 60, "warmup": 30, "validate_episodes": 1, "max_episode_length": 40}
    run = competitor.train(config=RUN, out=tmp_path / "run", **short)
    agent = competitor.load(run)
    assert agent.pipeline.names == competitor.load(RUN).pipeline.names
    assert agent.task.args["push"] > 0
    calm = gymnasium.make(agent.task.id, engine="twin", max_obstacles=20, substeps=6)
    found = competitor.evaluate(run, episodes=1, workers=1)
    assert found["mean"] == pytest.approx(agent.play(calm, seed=0).reward)
