"""`competitor ensemble`."""

import json
from dataclasses import replace

import pytest
from support import TARGET, TINY, fails, succeeds

import competitor
from competitor.errors import AgentError
from competitor.policy.ace import Ensemble


def altered(run, path, actor=1, critic=1):
    """The run's last snapshot, with the output of each network multiplied."""

    def times(weights, factor):
        return weights | {name: weights[name] * factor for name in ("weight2", "bias2")}

    agent = competitor.load(run, pick="latest")
    [member] = agent.policy.members
    member = replace(member, actor=times(member.actor, actor), critic=times(member.critic, critic))
    competitor.Agent(agent.pipeline, Ensemble([member]), agent.task).save(path)
    return path


def test_runs_of_different_sizes_join_and_each_member_keeps_its_statistics(trained, tmp_path):
    settings = TINY | {"hidden": 48, "window_length": 2, "discount": 0.5, "reproducible": True}
    other = competitor.train(
        TARGET, tmp_path / "other", env_args=trained.task.args, steps=2000, seed=1, **settings
    )
    out = tmp_path / "both.agent"
    sources = trained.path, other.path, other.agent_path("latest")
    said = succeeds(
        "competitor", "ensemble", *sources, "--out", out, "--pick", "latest", "--vote", "blend"
    )
    assert f"Wrote {out}: an ensemble of 2" in said
    score = json.loads(succeeds("competitor", "evaluate", out, "--env", TARGET, "--json"))
    assert (score["actors"], score["critics"], score["mean"] > -1) == (2, 2, True)

    def means(*agents):
        return {m.normaliser.mean.tobytes() for agent in agents for m in agent.policy.members}

    assert means(competitor.load(out)) == means(trained.agent("latest"), other.agent("latest"))
    assert competitor.load(out).policy.vote == "blend"


def test_a_collapsed_snapshot_is_left_out(trained, tmp_path):
    collapsed = altered(trained, tmp_path / "collapsed.agent", actor=-1, critic=-100)
    said = []
    agent = competitor.ensemble([collapsed, trained], tmp_path / "a.agent", say=said.append)
    assert any(line.startswith("Left out") for line in said)
    [bad] = competitor.load(collapsed).policy.members
    assert all((m.actor["bias2"] != bad.actor["bias2"]).any() for m in agent.policy.members)
    assert agent.score > -1


def test_a_good_actor_whose_critic_poisons_the_vote_is_left_out(trained, tmp_path):
    poisoner = altered(trained, tmp_path / "poisoner.agent", actor=0.95, critic=-100)
    said = []
    agent = competitor.ensemble(
        [trained, poisoner],
        tmp_path / "a.agent",
        pick="latest",
        vote="mean",
        episodes=100,
        say=said.append,
    )
    assert said[-1].endswith("the best 2 together")
    assert agent.policy.actors == 1
    assert agent.score > float(said[-1].split()[0])


def test_members_must_share_a_pipeline_and_nothing_is_overwritten(trained, tmp_path):
    other = competitor.train(TARGET, tmp_path / "b", env_args=trained.task.args, steps=10, **TINY)
    with pytest.raises(AgentError, match="cannot join the others: its stage 'window' differs"):
        competitor.ensemble([trained, other], tmp_path / "a.agent")
    best = trained.agent_path("best")
    assert "exists already" in fails("competitor", "ensemble", trained.path, "--out", best)
    assert "--env" in fails("competitor", "ensemble", best, "--out", tmp_path / "a.agent")
    assert not (tmp_path / "a.agent").exists()
