import json
import math
import shutil
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SIMS, TARGET, TINY, Heard, fails, serving, succeeds

import competitor
import submissions
from competitor.errors import CompetitorError
from competitor.evaluation import league
from competitor.evaluation.panel import performance
from competitor.memory.ring import Ring
from competitor.policy.ace import Ensemble
from competitor.report.writing import write_report
from competitor.rollout.messages import Request
from competitor.runs import tables
from competitor.runs.choice import load_whole
from competitor.runs.recovery import recover
from envfarm.envs import catalogue
from envfarm.envs.seat import seat_of

AIM, UNEQUAL, RELAY = (f"{SIMS}/games.py:{name}" for name in ("Aim", "Unequal", "Relay"))
LEARNING = TINY | {"steps": 2400, "discount": 0, "validate_interval": 400, "reproducible": True}


@pytest.fixture(scope="module")
def farm():
    # Worn workers are replaced all the time, and must hand on their opponents.
    with serving(AIM, UNEQUAL, RELAY, capacity=2, **{"recycle-episodes": 300}) as process:
        yield process.address


@pytest.fixture(scope="module")
def aim(farm, tmp_path_factory):
    return competitor.train(AIM, tmp_path_factory.mktemp("aim") / "run", farm=farm, **LEARNING)


@pytest.fixture(scope="module")
def unequal(farm, tmp_path_factory):
    out = tmp_path_factory.mktemp("unequal") / "run"
    return competitor.train(UNEQUAL, out, farm=farm, drop=["minus.noise[0]"], **LEARNING)


def test_self_play_learns_both_roles_where_they_look_alike(aim, farm):
    for player, sign in (("plus", 1), ("minus", -1)):
        agent = competitor.load(aim, player=player)
        for number in (-0.6, 0.5):
            assert agent.act(np.float32([number])) == pytest.approx(sign * number, abs=0.2)
    found = competitor.match(aim, "fair", farm=farm)
    assert found["roles"] == {p: {"wins": 10, "losses": 0, "draws": 0} for p in ("plus", "minus")}
    assert found["interval"] == pytest.approx([20 / (20 + 1.96**2), 1], abs=1e-3)  # Wilson's


def test_roles_with_other_spaces_each_get_an_agent_that_wins_and_exports(unequal, farm, tmp_path):
    found = competitor.match(unequal, "random", farm=farm, episodes=40)
    assert all(role["wins"] >= 17 for role in found["roles"].values())
    score = competitor.evaluate(unequal, player="minus", opponent="idle", farm=farm)
    assert list(score["roles"]) == ["minus"]
    assert score["info"]["miss"] < 0.3
    for player in ("plus", "minus"):
        submissions.export(unequal, tmp_path / player, player=player, farm=farm)
    graph = onnxruntime.InferenceSession(tmp_path / "minus/model.onnx")
    assert graph.run(None, {"obs": np.float32([[0, 0, -0.9], [0, 0, 0.9]])})[0].tolist() == [
        [0],
        [2],
    ]
    # Each file fits one seat, and is the agent that it came from.
    files = [tmp_path / player / "model.onnx" for player in ("plus", "minus")]
    both = competitor.match(*files, env=UNEQUAL, farm=farm)
    assert both["mean"] == pytest.approx(
        competitor.match(files[0], unequal, farm=farm)["mean"], abs=1e-4
    )
    assert list(both["roles"]) == ["plus"]
    rehearsed = submissions.rehearse(tmp_path / "plus", UNEQUAL, opponent=files[1], farm=farm)
    assert rehearsed["wins"] + rehearsed["losses"] == 20
    with pytest.raises(CompetitorError, match="only the same side"):
        competitor.match(files[0], files[0], env=UNEQUAL, farm=farm)


def test_one_players_agent_acts_as_the_whole_does_in_that_seat(farm, tmp_path):
    features = {"window_length": 3, "differences": ["*"], "keep": ["plus.*", "minus.number"]}
    features["earlier"] = ["plus.*@2", "minus.*@1"]
    run = competitor.train(UNEQUAL, tmp_path / "run", farm=farm, steps=150, **TINY | features)
    whole, env = load_whole(run, "latest"), catalogue.make(UNEQUAL, {})[0]
    seat = seat_of(env)
    for place, name in enumerate(whole.players):
        own, both = whole.seat(name), env.reset(seed=place)[0]
        whole.reset()
        for _ in range(4):
            action = whole.act(both)
            wanted = seat.native(place, action)
            assert own.act(seat.game.observations[place]) == pytest.approx(wanted, abs=1e-5)
            both = env.step(action)[0]


def test_playing_itself_stores_both_seats_each_with_its_own_shaped_reward(farm, tmp_path):
    settings = TINY | {"steps": 40, "action_repeat": 2, "shape": ["10 * info.paid"]}
    run = competitor.train(RELAY, tmp_path / "run", farm=farm, **settings)
    recover(run, ring := Ring(1000, run.pipeline.size, 1))
    episodes = tables.read(run.path / tables.EPISODES)
    assert 4 * len(episodes) <= ring.transitions <= 4 * len(episodes) + 4  # 1 for early, 3 for late
    draw = ring.follow(ring.pick((1, 500), 1, np.random.default_rng(0), 0), 1, 1, 1.0)
    batch = ring.gather(draw, None, None)
    assert batch.reward == pytest.approx(2 * 11 * (batch.action[..., 0] + 1) / 2, abs=1e-4)
    frame, early = batch.next_observation[..., 0], batch.next_observation[..., 2]
    assert (frame == batch.observation[..., 0] + 2).all()
    assert ((batch.discount == 0) == (frame == np.where(early, 2, 6))).all()


def test_named_opponents_are_sent_once_and_outlive_their_files(aim, farm, tmp_path, monkeypatch):
    sent, to_data, heard = [], Request.to_data, Heard()
    monkeypatch.setattr(
        Request, "to_data", lambda r, **k: sent.extend(r.opponents) or to_data(r, **k)
    )
    monkeypatch.setattr(league, "MOST_PAST", 4)
    file = shutil.copy(aim.path / "best.agent", tmp_path / "old.agent")
    settings = TINY | {"opponent": [file, "fair", "self"], "validate_interval": 100}
    run = competitor.train(AIM, tmp_path / "run", farm=farm, steps=800, **settings)
    assert len(sent) == len({one.key for one in sent}) > 5
    pool = [rival["who"]["name"] for rival in run.manifest()["league"]["past"]]
    assert (len(pool), pool[-1]) == (4, "step 800")
    file.unlink()
    competitor.train(resume=run, steps=1600, validate_interval=10_000, callbacks=[heard])
    met = {episode.opponent for episode in heard.episodes}
    assert {str(file), "self", "step 800"} <= met <= {str(file), "self", "fair", *pool}
    assert set(heard.validations[-1].results) == {"random", str(file), "fair", *pool}


def test_only_those_named_are_met_and_a_panel_is_only_validated_against(farm, tmp_path):
    settings = TINY | {"opponent": "fair", "panel": "idle", "callbacks": [heard := Heard()]}
    competitor.train(AIM, tmp_path / "run", farm=farm, steps=200, **settings)
    assert {episode.opponent for episode in heard.episodes} == {"fair"}
    assert [list(validation.results) for validation in heard.validations] == [["idle"]]


def test_those_that_still_win_are_drawn_more(aim):
    game = seat_of(catalogue.make(AIM, {})[0]).describe()
    game["sides"] = json.loads(json.dumps(game["sides"], default=np.ndarray.tolist))
    pool, rng = league.League(aim, SimpleNamespace(game=game)), np.random.default_rng(0)
    for step in (1, 2):
        pool.admit(step, aim.agent().policy, 0.0)
    drawn = []
    for _ in range(600):
        drawn.append((who := pool.draw(rng)[0]).name)
        pool.record(who, 1 if who.name == "step 1" else -1)
    assert drawn.count("step 2") > 8 * drawn.count("step 1") > 0
    assert 250 < drawn.count("self") < 350


@given(st.floats(-2000, 2000), st.integers(1, 500), st.floats(0, 1))
def test_a_rating_against_one_opponent_is_elos_formula(theirs, games, share):
    points = round(2 * games * share) / 2
    odds = (points + 0.5) / (games - points + 0.5)
    rating = performance([(theirs, games, points)]).mean
    assert rating == pytest.approx(theirs + 400 * math.log10(odds), abs=0.1)


def test_the_best_agent_is_the_best_rated_and_the_report_shows_who_beats_whom(aim, tmp_path):
    rows = tables.read(aim.path / tables.VALIDATIONS)
    assert all(row["actor"] == row["rating"] for row in rows)
    best = max(row[n] for row in rows for n in ("actor", "ensemble") if row[n] is not None)
    assert aim.agent().score == pytest.approx(best)
    games = tables.read(aim.path / tables.GAMES)
    assert {row["wins"] + row["losses"] + row["draws"] for row in games} == {2}
    assert len([row for row in games if row["steps"] == 2400]) == 6  # random, and five snapshots
    assert "who beats whom" in write_report(aim, tmp_path / "r.html", film=False).read_text()


def test_a_tournament_ranks_its_players_and_a_match_is_filmed(aim, farm, tmp_path):
    words = "tournament", "random", aim.path, "fair", "--episodes", 40, "--farm", farm, "--json"
    first, second, third = json.loads(succeeds("competitor", *words))["players"]
    assert [one["name"] for one in (first, second, third)] == [str(aim.path), "fair", "random"]
    assert first["rating"] > second["rating"] + 200 > third["rating"] + 400
    assert first["against"]["fair"]["wins"] == second["against"][str(aim.path)]["losses"] > 30
    said = succeeds("competitor", "match", aim.path, "idle", "--video", tmp_path / "a.gif")
    assert "won 20, lost 0, drew 0" in said
    assert (tmp_path / "a.gif").read_bytes().startswith(b"GIF")


def test_a_games_runs_join_an_ensemble_that_plays_both_roles(unequal, farm, tmp_path):
    team = competitor.ensemble(unequal, tmp_path / "team.agent", ace=2, farm=farm, episodes=4)
    team.policy = Ensemble(team.policy.members * 2, "blend")  # whether or not two were kept
    seen = {"noise": np.zeros(2), "number": np.float32([0.9])}
    assert team.seat("minus").act(seen) == 2
    assert competitor.load(tmp_path / "team.agent", player="plus").act([0.5]).shape == (2,)


@pytest.mark.parametrize(
    ("env", "settings", "words"),
    [
        (AIM, {"opponent": "fare"}, "scripted players are fair, random, idle"),
        (AIM, {"opponent": "runs/gone"}, "no run or agent file"),
        (AIM, {"opponent": "gone.onnx"}, "Cannot read"),
        (AIM, {"opponent": "zoo:OsimRun-v0"}, "can play neither side"),
        (AIM, {"opponent": list("abcdefghi")}, "at most 8"),
        (AIM, {"env_args": {"envfarm.player": "plus"}}, "nobody learns the other role"),
        (UNEQUAL, {"keep": "plus.*"}, "leave minus none"),
        (TARGET, {"opponent": "random"}, "no game"),
        (TARGET, {"score_by": "rating"}, "did not give"),
    ],
)
def test_a_run_that_cannot_work_is_refused_and_may_be_tried_again(
    env, settings, words, farm, toy_farm, tmp_path
):
    with pytest.raises(CompetitorError, match=words):
        competitor.train(
            env, tmp_path / "run", farm=toy_farm if env == TARGET else farm, **TINY | settings
        )
    assert {file.name for file in tmp_path.glob("run/*")} <= {"lock"}


def test_a_match_needs_a_game_and_a_player_that_it_has(aim, trained):
    assert "--env GAME" in fails("competitor", "match", "random", "idle")
    assert "Name plus or minus" in fails("competitor", "evaluate", aim.path, "--player", "left")
    with pytest.raises(CompetitorError, match="plays no game"):
        competitor.load(trained, player="plus")


def test_a_frame_limit_ends_the_game_for_both_and_by_its_rule(farm, tmp_path):
    short = TINY | {"farm": farm, "steps": 20, "max_episode_length": 3, "shape": "1 * info.outcome"}
    run = competitor.train(RELAY, tmp_path / "run", env_args={"rule": True}, **short)
    found = competitor.match(
        competitor.load(run, player="late"),
        run,
        env=RELAY,
        env_args={"rule": True, "max_episode_steps": 3},
        farm=farm,
    )
    assert (found["losses"], list(found["roles"])) == (20, ["late"])
    roles = competitor.match(run, "idle", farm=farm, episodes=2)["roles"]
    assert [roles[name]["wins"] - roles[name]["losses"] for name in ("early", "late")] == [1, -1]


def test_one_role_goes_on_from_a_run_of_both(aim, farm, tmp_path):
    settings = {"player": "minus", "opponent": aim, "init_from": aim, "steps": 20, "workers": 1}
    agent = competitor.load(competitor.train(AIM, tmp_path / "run", farm=farm, **settings))
    assert agent.act([0.5]) == pytest.approx(
        competitor.load(aim, "latest", "minus").act([0.5]), abs=0.1
    )
