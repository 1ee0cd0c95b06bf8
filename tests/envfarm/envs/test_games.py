import numpy as np
import pytest
from support import SIMS

from envfarm.envs import catalogue
from envfarm.envs.ids import PLAYER, WRAPPERS
from envfarm.envs.seat import seat_of
from envfarm.errors import EnvfarmError

GAMES = f"{SIMS}/games.py"


def make(name, player=None, **args):
    return catalogue.make(name if ":" in name else f"{GAMES}:{name}", args | {PLAYER: player})[0]


def play(env, action, seed=0):
    env.reset(seed=seed)
    steps = [env.step(action)]
    while not any(steps[-1][2:4]):
        steps.append(env.step(action))
    return steps


def test_a_seat_gives_what_the_game_gives_that_player():
    from games import Aim

    env, game = make("Aim", "minus"), Aim()
    ours, theirs = env.reset(seed=7)[0], game.reset(seed=7)[0]
    for _ in range(5):
        assert ours == theirs["minus"]
        action = np.float32([0.25])
        theirs, rewards, _, truncated, infos = game.step(
            {"plus": theirs["plus"] / 2, "minus": action}
        )
        ours, reward, _, over, info = env.step(action)
        assert (reward, over, info["miss"]) == (
            rewards["minus"],
            truncated["minus"],
            infos["minus"]["miss"],
        )


def test_two_seeds_running_play_one_game_from_both_seats_and_say_which():
    from games import Aim

    env, dealt = make("Aim"), Aim().reset(seed=3)[0]
    assert env.names()["observation_names"] == ["observation[0]", "player=plus", "player=minus"]
    assert env.reset(seed=6)[0].tolist() == [*dealt["plus"], 1, 0]
    assert env.reset(seed=7)[0].tolist() == [*dealt["minus"], 0, 1]
    assert make("Relay", symmetric=True).reset(seed=1)[0].shape == (2,)


def test_a_player_that_is_done_first_waits_for_the_result():
    env = make("Relay", "early")
    seat_of(env).opponent = lambda env, player: lambda seen: np.float32([0.5])
    steps = play(env, np.float32([1]))
    # It leads by 2 to 1 when it is done, but the other goes on to 3.
    assert [step[4]["outcome"] for step in steps] == [1, -1]
    assert (steps[-1][0].tolist(), steps[-1][4]["paid"], steps[-1][4]["frame"]) == ([2, 0.5], 1, 2)
    assert len(play(make("Relay", "late"), np.float32([1]))) == 6


def test_a_games_own_rule_names_the_winner():
    last = play(make("Relay", "late", rule=True), np.float32([1]))[-1][4]
    assert (last["outcome"], last["is_success"]) == (-1, False)


def test_an_env_of_one_player_with_dict_spaces_is_no_game():
    env = make("TwoHanded")
    assert seat_of(env) is None
    assert play(env, {"early": np.float32([1]), "late": np.float32([1])})[-1][1] == 2


def test_wrappers_go_around_the_game_and_a_time_limit_ends_it_with_a_result():
    assert len(play(make("Aim", **{WRAPPERS: [f"{GAMES}:short"]}), np.float32([0]))) == 2
    steps = play(make("Relay", "late", rule=True, max_episode_steps=3), np.float32([0]))
    assert (len(steps), steps[-1][4]["outcome"]) == (3, -1)


@pytest.mark.parametrize(
    ("name", "player", "words"),
    [
        ("pettingzoo.classic.tictactoe.tictactoe:env", None, "turn-based"),
        ("Crowd", None, "two players, and this has 3"),
        ("Aim", "Plus", "Did you mean plus?"),
        ("TwoHanded", "early", "no game"),
    ],
)
def test_what_cannot_be_played_is_refused_by_name(name, player, words):
    with pytest.raises(EnvfarmError, match=words):
        make(name, player)


def test_slime_volley_is_the_packages_own_game_against_its_built_in_player():
    env = catalogue.make("SlimeVolley-v0", {PLAYER: "right", "render_mode": "rgb_array"})[0]
    from slimevolleygym import SlimeVolleyEnv

    theirs, rng = SlimeVolleyEnv(), np.random.default_rng(0)
    theirs.game.np_random = np.random.default_rng(5)
    assert (env.reset(seed=5)[0] == theirs.reset()).all()
    done, seen = False, None
    while not done:
        action, before = rng.integers(0, 2, 3), seen
        seen, reward, done, _ = theirs.step(action)
        step = env.step(action)
        assert (step[0].tolist(), step[1], any(step[2:4])) == (seen.tolist(), reward, done)
        if reward < 0:  # as the ball was a frame before it landed
            assert step[4]["missed_by"] == pytest.approx(abs(before[4] - before[0]), abs=0.15)
        else:
            assert step[4]["missed_by"] == 0
    assert step[4]["outcome"] == -1
    assert env.render().std() > 10


def test_a_wrapper_may_make_one_player_of_a_game_that_would_be_refused():
    assert seat_of(make("Crowd", **{WRAPPERS: [f"{GAMES}:alone"]})) is None
