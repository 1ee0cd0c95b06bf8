import numpy as np
import pytest
from support import TARGET

import competitor
from competitor.errors import AgentError, SettingsError
from competitor.policy.network import Network
from competitor.runs import tables

SETTINGS = {"discount": 0.5, "workers": 1, "validate_episodes": 2, "batch_size": 32}


def start(trained, out, source, **settings):
    options = {"env_args": trained.task.args, "init_from": source} | SETTINGS | settings
    return competitor.train(TARGET, out, **options)


def value(agent):
    return Network(agent.policy.members[-1].critic)(np.full((1, 1, 6), 0.3, np.float32)).item()


def test_a_new_run_acts_and_values_as_the_old_agent_from_its_first_step(trained, tmp_path):
    source = trained.agent_path("latest")
    old = competitor.load(source)
    run = start(trained, tmp_path / "run", source, steps=100, warmup=150, noise=0)
    assert (run.config.learner.hidden, run.pipeline.window, run.status()["memory"]) == (32, 2, 100)
    returns = [row["real_return"] for row in tables.read(run.path / "episodes.csv")]
    assert np.mean(returns) > -1  # random actions score -3.3
    assert value(run.agent("latest")) == value(old)

    # Resumed within its warm-up, and then past its first updates, which change nothing here
    competitor.train(resume=run, steps=160, actor_lr=0, critic_lr=0)
    assert run.status()["updates"] > 0
    assert value(run.agent("latest")) == pytest.approx(value(old), abs=0.01)


def test_a_stateless_run_starts_from_an_agent_that_held_its_actions(train):
    old = train(name="old", steps=20, action_repeat=2)
    assert train(name="same", steps=20, init_from=old).pipeline.skip == 2
    assert train(steps=20, init_from=old, stateless=True).pipeline.skip == 1


def test_the_old_memory_comes_along_on_request(trained, tmp_path):
    run = start(trained, tmp_path / "run", trained, init_memory=True, steps=50, warmup=20)
    assert competitor.train(resume=run, steps=60).status()["memory"] == 2060
    assert run.status()["best_score"] > -1


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"hidden": 64}, SettingsError, "--hidden must be 32"),
        ({"init_memory": True, "action_repeat": 3}, SettingsError, "--action-repeat must be 1"),
        ({"env_args": {}}, AgentError, "does not fit"),
    ],
)
def test_what_the_old_weights_cannot_serve_is_refused(trained, tmp_path, changes, kind, message):
    with pytest.raises(kind, match=message):
        start(trained, tmp_path / "run", trained, **changes)
    assert not (tmp_path / "run").exists()
