"""Programs written against earlier releases keep their imports."""

from importlib import import_module

import pytest

from competitor.moved import MOVES as COMPETITOR
from envfarm import MOVES as ENVFARM


@pytest.mark.parametrize("moves", [COMPETITOR, ENVFARM], ids=["competitor", "envfarm"])
def test_each_old_module_offers_the_names_of_those_that_took_its_place(moves):
    for old, places in moves.items():
        for place in map(import_module, places[:1]):
            for name in (name for name in vars(place) if not name.startswith("_")):
                assert getattr(import_module(old), name) is getattr(place, name)


@pytest.mark.parametrize(
    "path",
    [
        "competitor.agents.ddpg:DDPG",
        "competitor.agents.algorithms:Algorithm",
        "competitor.playback:Episode",
        "competitor.policy.agent:Agent",
        "competitor.training.rollout:Rollout",
        "competitor.training.run:Run",
        "competitor.training.launch:train",
        "competitor.training.evaluation:evaluate",
    ],
)
def test_an_old_path_leads_to_the_same_thing(path):
    module, name = path.split(":")
    assert getattr(import_module(module), name).__name__ == name
