"""The C kernel against autograd. These need it built, which `pip install -e .` does."""

import importlib.util
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from competitor.learners.ddpg import CLASSIC, DDPGSettings, fused
from competitor.learners.ddpg.threads import Threads
from competitor.learners.ddpg.update import DDPG
from competitor.memory.batches import Batches, Extras
from competitor.settings import setting


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def random_batches(updates, batch, inputs, actions):
    rng = np.random.default_rng(0)
    size = updates, batch
    return Batches(
        rng.standard_normal((*size, inputs), np.float32),
        rng.uniform(-1, 1, (*size, actions)).astype(np.float32),
        2 * rng.standard_normal(size, np.float32),
        rng.standard_normal((*size, inputs), np.float32),
        rng.choice(np.float32([0, 0.8, 0.9]), size),
    )


def learn(learner, batches):
    return learner.learn(batches, np.random.default_rng(1)).figures


def midway(learner):
    """A state in which no gain is 1, no slow copy equals its source, and Adam is under way."""
    rng = np.random.default_rng(2)
    state = learner.state()
    for name, array in state.items():
        if name == "updates" or name.endswith(".step"):
            array += 7
        elif name.endswith(".exp_avg_sq"):
            array += rng.uniform(1e-5, 1e-4, array.shape)
        elif "variance" in name:
            array *= rng.uniform(0.5, 2, array.shape)
        elif name != "falling" and not name.endswith(
            ".exp_avg"
        ):  # left at 0, so that it shows the gradients
            array += rng.normal(0, 0.1, array.shape)
    return state


@st.composite
def odd_settings(draw):
    critics, quantiles = draw(st.integers(1, 3)), draw(st.sampled_from([1, 2, 7, 16, 25]))
    return {
        "hidden": draw(st.integers(3, 50)),
        "critic_hidden": draw(st.none() | st.integers(3, 50)),
        "deviation": draw(st.sampled_from([None, 0.05, 0.3])),
        "batch_norm": draw(st.booleans()),
        "gate_pace": draw(st.sampled_from([0, 5])),
        "dropped_for_falls": draw(st.sampled_from([0, 3])),
        "wary": draw(st.booleans()),
        "foresight": draw(st.sampled_from([0, 3])),
        "bounded": draw(st.booleans()),
        "layers": draw(st.integers(1, 3)),
        "layer_norm": draw(st.booleans()),
        "critics": critics,
        "quantiles": quantiles,
        "dropped_quantiles": draw(st.integers(0, critics * quantiles - 1)),
        "target_noise": draw(st.sampled_from([0, 0.1, 1])),
        "target_actor": draw(st.booleans()),
        "tau": draw(st.sampled_from([0.01, 0.3, 1])),
        "actor_lr": draw(st.sampled_from([1e-4, 1e-3])),
        "actor_delay": draw(st.integers(1, 3)),
        "saturation_penalty": draw(st.sampled_from([0, 0.5])),
    }


@pytest.fixture(scope="class", params=["widest", "narrow"])
def each_width(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "narrow":
            patch.setattr(fused, "_entry", lambda library: library.learn)
        yield


@pytest.mark.usefixtures("each_width")
@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(odd_settings(), st.integers(1, 70), st.integers(1, 60), st.integers(1, 19))
@example({}, 128, 22, 6)
@example({"dropped_quantiles": 1}, 128, 22, 6)
@example({"wary": True, "critics": 3, "batch_norm": True, "deviation": 0.1}, 128, 22, 6)
@example({"foresight": 3, "wary": True, "batch_norm": True, "deviation": 0.1}, 100, 22, 6)
@example(CLASSIC, 64, 15, 3)
@example({"layers": 8, "hidden": 16}, 17, 300, 1)
@example({"hidden": 1, "layer_norm": False}, 1, 1, 1)
def test_the_kernel_makes_the_same_updates_as_autograd(values, batch, inputs, actions):
    assume(batch > 7 or not values.get("batch_norm"))  # or its slopes are nearly all rounding
    kernel, reference = (
        DDPG(DDPGSettings(**values, fused=on), inputs, actions, seed=0) for on in (True, False)
    )
    assert (kernel.path, reference.path) == ("fused kernel on cpu", "torch on cpu")
    start = midway(reference)
    kernel.restore(start)
    reference.restore(start)
    batches = random_batches(3, batch, inputs, actions)

    assert learn(kernel, batches) == pytest.approx(learn(reference, batches), rel=1e-4, abs=1e-6)
    found = kernel.state()
    for name, expected in reference.state().items():
        change = np.abs(expected - start[name]).max()
        rounding = 4e-7 * np.abs(expected).max() + 1e-9
        assert np.abs(found[name] - expected).max() <= 1e-3 * change + rounding, name


@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(odd_settings(), st.integers(1, 150), st.integers(2, 4))
def test_any_number_of_threads_gives_the_same_bits(values, batch, threads):
    alone, together = (DDPG(DDPGSettings(**values), 13, 3, seed=0) for _ in range(2))
    together.threads, batches = threads, random_batches(5, batch, 13, 3)
    lessons = [one.learn(batches, np.random.default_rng(1)) for one in (alone, together)]
    assert lessons[0].figures == lessons[1].figures
    assert (lessons[0].errors == lessons[1].errors).all()
    found = together.state()
    assert [name for name, array in alone.state().items() if (array != found[name]).any()] == []


def test_the_second_thread_is_used_only_while_it_pays():
    chooser = Threads()

    def share_with_two(cost):
        chosen = []
        for _ in range(800):
            chosen.append(threads := chooser.choose(8))
            chooser.record(threads, 8, cost if threads == 2 else 1)
        return chosen[400:].count(2) / 400

    assert [round(share_with_two(cost)) for cost in (0.55, 0.9, 0.6, 3)] == [1, 0, 1, 0]


def test_a_run_may_change_path_at_each_resume():
    steady = DDPG(DDPGSettings(hidden=16, fused=False), 4, 2, seed=0)
    state = midway(steady)
    steady.restore(state)
    batches = random_batches(3, 16, 4, 2)
    for on in (True, False, True):
        resumed = DDPG(DDPGSettings(hidden=16, fused=on), 4, 2, seed=1)
        resumed.restore(state)
        learn(resumed, batches)
        learn(steady, batches)
        state = resumed.state()
    for name, expected in steady.state().items():
        np.testing.assert_allclose(state[name], expected, atol=1e-5, err_msg=name)


def test_arrays_of_another_order_or_type_are_read_by_value():
    batches = random_batches(2, 9, 4, 2)
    other = Batches(*(np.asfortranarray(array, np.float64) for array in batches))
    reports = [learn(DDPG(DDPGSettings(), 4, 2, seed=0), b) for b in (batches, other)]
    assert reports[0] == reports[1]


def test_the_moments_of_an_unused_weight_reach_zero_without_turning_denormal():
    learner = DDPG(DDPGSettings(hidden=8), 4, 2, seed=0)
    state = learner.state()
    state["critics.weight0.exp_avg"][:] = 1e-3
    learner.restore(state)
    batches = random_batches(800, 4, 4, 2)
    batches.observation[..., 0] = 0
    learn(learner, batches)  # 1e-3 * 0.9 ** 800 would be 2e-40
    assert not learner.state()["critics.weight0.exp_avg"][:, 0].any()


def test_networks_too_large_for_the_kernel_go_to_torch():
    learner = DDPG(DDPGSettings(hidden=fused.MAX_HIDDEN + 1, layers=1), 4, 2, seed=0)
    assert learner.path == "torch on cpu (too large for the fused kernel)"


@pytest.mark.parametrize("damaged", [False, True], ids=["missing", "damaged"])
def test_without_the_library_torch_learns_and_the_path_says_why(monkeypatch, tmp_path, damaged):
    file = tmp_path / "kernel.so"
    file.write_text("not a library")
    spec = importlib.util.spec_from_file_location("kernel", file) if damaged else None
    with monkeypatch.context() as patch:
        patch.setattr(importlib.util, "find_spec", lambda name: spec)
        library = fused._library.__wrapped__()
    monkeypatch.setattr(fused, "_library", lambda: library)
    learner = DDPG(DDPGSettings(), 4, 2, seed=0)
    assert learner.path == "torch on cpu (the fused kernel is not built for this machine)"
    assert np.isfinite(learn(learner, random_batches(1, 4, 4, 2))["critic_loss"])


def test_the_kernel_weighs_transitions_and_reports_their_errors_as_autograd_does():
    batches = random_batches(3, 21, 5, 2)
    extras = Extras(np.random.default_rng(3).random((3, 21), np.float32))
    ours, theirs, unweighted = (
        DDPG(DDPGSettings(hidden=16, batch_size=21, fused=fused), 5, 2, 0)
        for fused in (True, False, True)
    )
    errors = [
        learner.learn(batches, np.random.default_rng(1), given_extras).errors
        for learner, given_extras in ((ours, extras), (theirs, extras), (unweighted, None))
    ]
    assert errors[0] == pytest.approx(errors[1], abs=1e-3)
    slope, same, other = (
        one.state()["critics.weight2.exp_avg"] for one in (ours, theirs, unweighted)
    )
    assert slope == pytest.approx(same, abs=1e-5)
    assert slope != pytest.approx(other, abs=1e-5)


def test_the_kernel_stands_aside_for_a_subclass_or_a_setting_that_it_does_not_know():
    @dataclass(frozen=True)
    class More(DDPGSettings):
        smoothness: float = setting(0.0, "a penalty that the kernel has never heard of")

    class Mine(DDPG):
        pass

    assert DDPG(More(), 4, 2, seed=0).path == "fused kernel on cpu"
    assert "does not support --smoothness" in DDPG(More(smoothness=1), 4, 2, seed=0).path
    assert "and not Mine" in Mine(DDPGSettings(), 4, 2, seed=0).path


@pytest.mark.parametrize("batch, inputs, hidden", [(128, 22, 128), (33, 15, 50), (70, 301, 17)])
def test_bfloat16_stays_near_the_exact_gradients_on_any_threads(batch, inputs, hidden):
    values = {"batch_norm": True, "deviation": 0.1, "gate_pace": 5, "actor_delay": 1}
    values, actions = values | {"hidden": hidden}, 5
    exact, alone, together = (
        DDPG(DDPGSettings(**values, bfloat16=on), inputs, actions, seed=0)
        for on in (False, True, True)
    )
    if "bfloat16" not in alone.path:
        pytest.skip("this processor gains nothing from bfloat16")
    start, together.threads = midway(exact), 2
    for learner in (exact, alone, together):
        learner.restore(start)
        learn(learner, random_batches(1, batch, inputs, actions))
    found, threaded = alone.state(), together.state()
    assert all((array == threaded[name]).all() for name, array in found.items())
    errors = [
        np.linalg.norm(found[name] - slope) / np.linalg.norm(slope)
        for name, slope in exact.state().items()
        if "weight" in name and name.endswith(".exp_avg")
    ]
    assert len(errors) == 6
    assert 1e-4 < min(errors) <= max(errors) < 0.15  # rounding also turns a few units on or off
