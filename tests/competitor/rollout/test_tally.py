import pytest
from support import FIGURED, SIMS, Heard, curves, succeeds

import competitor
from competitor.errors import SettingsError
from competitor.runs import tables

SHAPE = ["2 * info.frame", "-0.5"]


def test_figures_are_summed_over_every_frame_and_reach_tables_curves_and_scores(train, toy_farm):
    run = train(FIGURED, steps=200, action_repeat=3, shape=SHAPE, validate_interval=100)
    wanted = {
        "info.frame": 55,
        "last.frame": 10,
        "info.parts.Deep down.one": 10,
        "shape.info.frame": 110,
        "shape.constant": -5,
    }
    episode = tables.read(run.path / tables.EPISODES)[-1]
    assert episode["info.parts.miss"] == pytest.approx(episode["real_return"])
    assert episode["shaped_return"] == pytest.approx(episode["real_return"] + 105)
    assert not {"info.words", "info.row", "info.wild", "info.real_reward"} & episode.keys()
    validation = tables.read(run.path / tables.VALIDATIONS)[-1]
    score, drawn = competitor.evaluate(run, episodes=2, farm=toy_farm), curves(run)
    for name, value in wanted.items():
        assert episode[name] == validation[name] == score["figures"][name] == value
        assert drawn[f"train_figures/{name}"][-1][1] == value
        assert drawn[f"validate_figures/{name}"][-1][1] == value
    assert score["info"]["frame"] == 10
    assert score["info"]["is_success"] == score["figures"]["success"]
    assert score["mean"] == pytest.approx(score["figures"]["info.parts.miss"])  # never shaped


@pytest.mark.parametrize(("by", "sign"), [("info.push", 1), ("-info.push", -1)])
def test_the_best_agent_goes_by_the_figure_that_is_named(train, toy_farm, by, sign):
    run = train(FIGURED, steps=500, validate_interval=100, score_by=by, ace=0)
    rows = tables.read(run.path / tables.VALIDATIONS)
    best = max(rows, key=lambda row: sign * row["info.push"])
    assert run.agent().policy.members[0].step == best["steps"]
    assert run.status()["best_score"] == pytest.approx(sign * best["info.push"])
    again = competitor.evaluate(run, episodes=2, seed=1_000_000, farm=toy_farm)
    assert again["score"] == pytest.approx(run.status()["best_score"])
    assert len(set(again["scores"])) == 2
    assert sum(again["scores"]) == pytest.approx(2 * again["score"])
    assert [reward for _, reward in curves(run)["validate/reward"]] == pytest.approx(
        [row["return"] for row in rows], rel=1e-5
    )


def test_a_stage_and_a_target_go_by_success_though_no_return_reaches_it(train):
    heard, stage = Heard(), {"at_score": 0.9, "actor_lr": 1e-4}
    settings = {"validate_interval": 200, "discount": 0.5, "validate_episodes": 6}
    run = train(
        FIGURED,
        steps=20_000,
        score_by="Success",
        stage=[stage],
        target_reward=1,
        callbacks=[heard],
        **settings,
    )
    assert (run.stage, run.status()["state"], run.status()["reason"]) == (1, "finished", "target")
    assert all(episode.figures["return"] < 0 for episode in heard.episodes)


@pytest.mark.parametrize(
    ("by", "said"), [("info.pushh", "one of: info.push, "), ("push", "info.KEY .an episode's sum")]
)
def test_a_figure_that_the_env_lacks_is_refused_before_the_run_begins(train, tmp_path, by, said):
    with pytest.raises(SettingsError, match=said):
        train(FIGURED, steps=100, score_by=by)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("saved_by_a_spreadsheet", [False, True])
def test_a_table_gains_a_column_for_a_late_figure_and_keeps_it(copy, saved_by_a_spreadsheet):
    run, file = competitor.Run(copy), copy / tables.VALIDATIONS
    before = tables.read(file)
    table = tables.Table(run, file.name, len(before))
    table.add({"steps": 1, "actor": 2.0, 'info.Late "one"': 3.5})
    table.flush()
    if saved_by_a_spreadsheet:
        file.write_text(file.read_text().replace(",", ";").replace("\n", "\r\n"), "utf-8-sig")
    table = tables.Table(run, file.name, len(before) + 1)
    table.add({"steps": 2, "actor": 2.0, 'info.Late "one"': 4.5})
    table.flush()
    rows = tables.read(file)
    assert [row.pop('info.Late "one"') for row in rows] == [None] * len(before) + [3.5, 4.5]
    assert rows[:-2] == before


@pytest.mark.parametrize("verdict", ["solved", "is_success"])
def test_episodes_solved_at_some_frame_are_counted_apart_from_those_that_end_so(trained, verdict):
    env = "--env", f"{SIMS}/figured.py:Fleeting", "--workers", 1
    args = "--env-arg", "low=[-2,0]", "high=[2,10]", f"verdict={verdict}"
    said = succeeds("competitor", "evaluate", trained.path, *env, *args, "--episodes", 4)
    assert "solved  25% at their end, 50% at some frame" in said
