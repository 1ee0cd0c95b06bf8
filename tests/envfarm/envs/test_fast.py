import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import TimeLimit
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from toys import Counter, Nested
from untidy import Untidy

from envfarm import fastenv
from envfarm.envs.actions import ActionScale

STILL = np.zeros(1, np.float32)


def test_skip_sums_rewards_and_stops_at_the_episodes_end():
    raw = Counter(fall_at=3)
    env = fastenv(raw, 4)
    env.reset()
    observation, reward, terminated, truncated, info = env.step(STILL)
    assert (observation.tolist(), reward, terminated, truncated) == ([3], 6, True, False)
    assert info == {"real_reward": 6, "frames": 3}
    assert len(raw.actions) == 3


def test_a_time_limit_counts_frames():
    env = fastenv(TimeLimit(Counter(), 10), 4)
    env.reset()
    steps = [env.step(STILL) for _ in range(3)]
    assert [step[4]["frames"] for step in steps] == [4, 4, 2]
    assert [step[2:4] for step in steps] == [(False, False), (False, False), (False, True)]


def test_the_real_reward_survives_shaping_between_two_fastenvs():
    shaped = gymnasium.wrappers.TransformReward(fastenv(Counter(), 1), lambda reward: -reward)
    env = fastenv(shaped, 2)
    env.reset()
    _, reward, _, _, info = env.step(STILL)
    assert (reward, info["real_reward"]) == (-3, 3)


def test_observations_outlive_an_array_that_the_env_reuses():
    env = fastenv(Counter(), 1)
    seen = [env.reset()[0], env.step(STILL)[0], env.step(STILL)[0]]
    assert np.ravel(seen).tolist() == [0, 1, 2]


@pytest.mark.parametrize(("low", "high"), [([0], [1]), ([-2, 0], [2, 10])])
def test_actions_use_the_whole_range_and_never_leave_it(low, high):
    raw = Counter(low=low, high=high)
    env = fastenv(raw, 1)
    env.reset()
    for value in (-1, 0, 1, 7):
        env.step(np.full(len(low), value))
    assert np.array_equal(raw.actions, [low, np.add(low, high) / 2, high, high])


@given(hnp.arrays(np.float32, 3, elements=st.floats(-1, 1, width=32)))
def test_unit_bounds_pass_actions_bit_for_bit(action):
    assert ActionScale([-1] * 3, [1] * 3)(action).tobytes() == action.tobytes()


@given(st.floats(-1e6, 1e6, width=32), st.floats(0, 1e6, width=32), st.floats(-2, 2))
def test_rounding_never_takes_an_action_past_its_bounds(low, width, action):
    high = np.float32(low + width)
    assert low <= ActionScale([low], [high])([action])[0] <= high


def test_a_missing_bound_gives_a_range_of_two():
    scale = ActionScale([-np.inf, 5, -np.inf], [np.inf, np.inf, 5])
    assert [scale([value] * 3).tolist() for value in (-1, 1)] == [[-1, 5, 3], [1, 7, 5]]


def test_a_declared_space_is_flattened_with_one_hot_choices():
    env = fastenv(Nested(), 1)
    assert env.layout.names[:4] == ["gear=1", "gear=2", "gear=3", "pose[0][0]"]
    observation, _ = env.reset(seed=0)
    assert observation[:3].tolist() == [0, 1, 0]
    assert observation in env.observation_space


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_fastenv_passes_gymnasiums_checks():
    env = fastenv(gymnasium.make("Pendulum-v1"), 3)
    check_env(env, skip_render_check=True)
    assert env.action_space == gymnasium.spaces.Box(-1, 1, (1,))


def test_an_old_untidy_env_is_adapted():
    env = fastenv(Untidy(frames=3), 2)
    observation, info = env.reset(seed=1)
    assert env.layout.names == [
        "body.far",
        "body.goal[0]",
        *["ragged[0][0]", "ragged[0][1]", "ragged[1][0]"],
    ]
    assert (observation in env.observation_space, info) == (True, {})
    # The env zeroes the action in place, which must not reach the second frame.
    _, reward, *flags, _ = env.step([0, 0])
    assert -200 <= reward <= 0
    assert flags == [False, False]
    assert env.step([0, 0])[2:4] == (False, True)


@pytest.mark.parametrize("skip", [0, -1, 1.5, True])
def test_an_impossible_skip_is_refused(skip):
    with pytest.raises(ValueError, match="frame skip"):
        fastenv(Counter(), skip)
