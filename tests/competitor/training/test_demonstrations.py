import json

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TARGET, TINY

import competitor
from competitor.errors import SettingsError
from competitor.runs.recovery import recover
from competitor.training.demonstrations import decisions_for
from competitor.training.loop import heads_for
from envfarm.envs.actions import ActionChoice, ActionParts, ActionScale, numbers_of
from envfarm.envs.spaces import action_form

BOUNDS = {"low": [-2, 0], "high": [2, 10]}
PARTS = gymnasium.spaces.Dict(
    a=gymnasium.spaces.MultiDiscrete([2, 3]), b=gymnasium.spaces.Box(0, 4, (2,))
)


@pytest.fixture(scope="module")
def recorded(trained, toy_farm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    competitor.evaluate(trained, episodes=4, record=folder, film=False, farm=toy_farm)
    return folder


def first_rows(run, count):
    ring = heads_for(run.config, run.pipeline, np.random.default_rng()).memory.ring
    recover(run, ring)
    return ring.rows(0, count)


def test_recorded_episodes_are_the_memorys_first_and_a_resume_adds_none(train, recorded, toy_farm):
    run = train(env_args=BOUNDS, steps=50, demonstrations=[recorded])
    rows = first_rows(run, 11)
    with np.load(recorded / "episode-0.npz") as shown:
        assert np.array_equal(rows["frame"], shown["observations"])
        assert rows["action"][1:] == pytest.approx(shown["decisions"], abs=1e-5)
        assert rows["reward"][1:] == pytest.approx(shown["rewards"])
    assert not rows["terminal"].any()
    assert competitor.train(resume=run, steps=60, farm=toy_farm).status()["memory"] == 40 + 60


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"action_repeat": 2}, "Add --action-repeat 1"),
        ({"shape": "0.5"}, "lacks this run's shaping"),
        ({"env_args": {}}, "Its observations, of .*, are others"),
        ({"demonstrations": "nowhere"}, "no Minari data set"),
    ],
)
def test_demonstrations_that_would_teach_the_wrong_thing_are_refused(
    recorded, toy_farm, tmp_path, settings, said
):
    settings = TINY | {"env_args": BOUNDS, "demonstrations": str(recorded)} | settings
    settings = {name: value for name, value in settings.items() if value is not None}
    with pytest.raises(SettingsError, match=said):
        competitor.train(TARGET, tmp_path / "run", farm=toy_farm, steps=50, **settings)
    assert not (tmp_path / "run/run.json").exists()


@given(
    st.sampled_from(
        [
            ActionScale([-2, 0], [2, 10]),
            ActionChoice(4, start=3),
            ActionParts(action_form(PARTS), joint=False),
            ActionParts(action_form(PARTS["a"]), joint=True),
        ]
    ),
    st.integers(0, 1000),
)
def test_any_action_is_turned_back_into_a_decision_that_gives_it(scale, seed):
    action = numbers_of(scale(np.random.default_rng(seed).uniform(-1, 1, scale.size)))
    [decision] = decisions_for(scale, action[None])
    assert numbers_of(scale(decision)) == pytest.approx(action, abs=1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning")  # Minari's, on the data set's missing author
def test_a_minari_data_set_teaches_a_sparse_task_that_noise_never_solves(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, rng = gymnasium.make(car := "MountainCarContinuous-v0"), np.random.default_rng(0)
    episodes = []
    for seed in range(30):  # push the way that it rolls, but not always
        seen, steps = [env.reset(seed=seed)[0]], []
        while not (steps and any(steps[-1][2:])):
            push = np.clip(np.sign(seen[-1][1:]) + rng.normal(0, 0.7), -1, 1).astype(np.float32)
            observation, *rest, _ = env.step(push)
            seen.append(observation)
            steps.append((push, *rest))
        names = "actions", "rewards", "terminations", "truncations"
        columns = dict(zip(names, map(np.array, zip(*steps, strict=True)), strict=True))
        episodes.append(minari.data_collector.EpisodeBuffer(observations=np.array(seen), **columns))
    minari.create_dataset_from_buffers("car/rocking-v0", episodes, env)
    settings = {"discount": 0.99, "n_step": 5, "validate_interval": 500, "target_reward": 80}
    run = competitor.train(
        car, tmp_path / "run", demonstrations="car/rocking-v0", steps=12_000, **TINY | settings
    )
    assert run.status()["best_score"] >= 80

    file = tmp_path / "car/rocking-v0/data/metadata.json"
    file.write_text(
        json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k != "action_space"})
    )
    with pytest.raises(SettingsError, match="does not state its spaces"):
        competitor.train(car, tmp_path / "other", demonstrations="car/rocking-v0", **TINY)
