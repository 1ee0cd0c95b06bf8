import json

import pytest
from support import FIGURED, succeeds

import competitor
from competitor.runs import tables
from competitor.runs.diagnosis import diagnose

SOUND = [
    {"actor": s, "return": s, "q": s / 10, "discounted_return": s / 9, "stuck": 0.1, "length": 100}
    for s in range(10, 90, 10)
]


def diseases(copy, change, training=70):
    run = competitor.Run(copy)
    table = tables.Table(run, tables.VALIDATIONS, 0)
    for place, row in enumerate(SOUND, 1):
        table.add(row | {"steps": place * 1000} | change(row))
    table.flush()
    return dict(diagnose(run, {"recent_return": training}))


@pytest.mark.parametrize(
    ("change", "name", "setting"),
    [
        (lambda row: {"stuck": 0.75}, "stuck actions", "--saturation-penalty"),
        (lambda row: {"q": row["q"] * 3}, "values", "--dropped-quantiles"),
        (lambda row: {"q": -5}, "values", "--n-step"),
        (lambda row: {"actor": min(row["actor"], 30)}, "plateau", "since step 3000"),
        (lambda row: {"shape.square(action)": -900}, "ruling term", "weight in --shape"),
        (
            lambda row: {"return": 100, "info.reward_alive": 97, "info.reward_run": 3},
            "ruling term",
            "--shape='-0.5 * info.reward_alive'",
        ),
        (lambda row: {"return": 5}, "gap", "leans on its noise"),
        (lambda row: {"return": 500}, "gap", "Lower --noise"),
    ],
)
def test_each_disease_is_named_alone_with_the_setting_that_helps(copy, change, name, setting):
    found = diseases(copy, change)
    assert list(found) == [name]
    assert setting in found[name]


def test_a_run_that_learns_has_none_even_if_its_aim_makes_up_the_reward(copy):
    parts = lambda row: {"info.reward_run": row["return"] + 1, "info.reward_cost": -1}  # noqa: E731
    assert diseases(copy, parts) == {}


def test_status_names_what_a_badly_shaped_run_really_has(train):
    run = train(FIGURED, steps=800, shape="50 * action", discount=0.5, saturation_penalty=0)
    found = json.loads(succeeds("competitor", "status", run.path, "--json"))["diseases"]
    assert {"stuck actions", "ruling term"} <= {disease["name"] for disease in found}
    assert "* 100% of the actions are stuck" in succeeds("competitor", "status", run.path)
