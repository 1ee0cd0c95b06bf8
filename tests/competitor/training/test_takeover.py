import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import COUNTER, SIMS, Heard, serving

import competitor
from competitor.errors import CompetitorError
from competitor.learners import heads
from competitor.learners.ddpg import entropy
from competitor.rollout.foreign import Foreign
from competitor.runs.recovery import recover

UNEQUAL = f"{SIMS}/games.py:Unequal"
PENDULUM = "Pendulum-v1"


@pytest.fixture(scope="module")
def farm():
    with serving(PENDULUM, UNEQUAL, capacity=2) as process:
        yield process.address


def save(path, inputs, steps):
    """A chain of (operator, constants..., attributes)."""
    nodes, constants, name = [], [], "x"
    for operator, *values in steps:
        attributes = values.pop() if values and isinstance(values[-1], dict) else {}
        own = [
            numpy_helper.from_array(np.float32(v), f"c{len(constants) + i}")
            for i, v in enumerate(values)
        ]
        constants += own
        out = f"n{len(nodes)}"
        nodes.append(
            helper.make_node(operator, [name, *(c.name for c in own)], [out], **attributes)
        )
        name = out
    ends = [
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, ["batch", size])]
        for n, size in (("x", inputs), (name, None))
    ]
    graph = helper.make_graph(nodes, "policy", *ends, constants)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    return path


def swinger(path, hidden="Relu"):
    """A random policy for the pendulum, as torch would export it, and the same in NumPy."""
    rng = np.random.default_rng(0)
    w0, b0, w1, b1 = (rng.normal(0, 0.4, shape) for shape in ((16, 3), 16, (16, 1), 1))
    steps = [("Sub", [0, 0, 1]), ("Div", [1, 1, 4]), ("Gemm", w0, b0, {"transB": 1}), (hidden,)]
    steps += [("MatMul", w1), ("Add", b1), ("Tanh",), ("Mul", 2)]
    bend = np.tanh if hidden == "Tanh" else lambda x: np.maximum(x, 0)
    return save(
        path, 3, steps
    ), lambda x: 2 * np.tanh(bend((x - [0, 0, 1]) / [1, 1, 4] @ w0.T + b0) @ w1 + b1)


def gap(agent, policy):
    angles, speeds = np.random.default_rng(1).uniform(-3, 3, (2, 200))
    seen = np.float32([np.cos(angles), np.sin(angles), speeds]).T
    return np.abs([agent.act(one) - policy(one) for one in seen]).mean()


def test_a_plain_graph_is_taken_as_it_is_held_while_the_critic_learns_and_then_improved(
    farm, tmp_path, monkeypatch, capsys
):
    for name, value in (("HELD_UPDATES", 1000), ("HALVING_UPDATES", 50)):
        monkeypatch.setattr(heads, name, value)
    file, policy = swinger(tmp_path / "theirs.onnx")
    settings = {"farm": farm, "warmup": 400, "workers": 1, "critic_hidden": 64, "actor_lr": 3e-3}
    settings, heard = settings | {"reproducible": True}, Heard()
    run = competitor.train(
        PENDULUM, tmp_path / "run", init_from=file, steps=800, callbacks=[heard], **settings
    )
    assert "Took over the weights" in capsys.readouterr().out
    assert gap(run.agent(0), policy) < 1e-5
    file.unlink()
    competitor.train(resume=run, steps=1300)
    assert gap(run.agent("latest"), policy) < 1e-5
    competitor.train(resume=run, steps=8000, callbacks=[heard])
    assert heard.validations[0].step == 0
    assert run.agent().score > heard.validations[0].score + 400


def test_a_stochastic_actor_does_not_heat_up_while_it_is_held(farm, tmp_path):
    """It presses against a bound, so its entropy stays too low whatever the temperature."""
    steps = [("Gemm", np.eye(3), np.zeros(3)), ("Relu",), ("Gemm", np.zeros((3, 1)), [9])]
    file = save(tmp_path / "theirs.onnx", 3, [*steps, ("Tanh",), ("Mul", 2)])
    settings = {"farm": farm, "algo": "tqc", "warmup": 200, "steps": 1500, "run_ahead": 1}
    run = competitor.train(PENDULUM, tmp_path / "run", init_from=file, **settings)
    assert run.status()["updates"] > 1000
    assert np.exp(recover(run, None).arrays["head0.log_temperature"]) <= entropy.FIRST * 1.001


def test_on_a_walker_a_graph_gets_none_of_tqcs_settings(tmp_path):
    first, last = (("Gemm", np.eye(n, 3), np.zeros(3)) for n in (1, 3))
    file = save(tmp_path / "theirs.onnx", 1, [first, ("Relu",), last, ("Tanh",)])
    body = {"low": [-1] * 3, "high": [1] * 3, "max_episode_steps": 500}
    with serving(COUNTER) as process:
        options = {"farm": process.address, "env_args": body, "time_limit": 0.01, "warmup": 50}
        run = competitor.train(COUNTER, tmp_path / "run", init_from=file, **options)
    assert (run.config.run.algo, run.config.learner.deviation) == ("ddpg", None)


def test_a_graph_of_another_shape_is_distilled(farm, tmp_path, capsys):
    file, policy = swinger(tmp_path / "theirs.onnx", "Tanh")
    settings = {"farm": farm, "steps": 16_000, "hidden": 32, "workers": 1}

    class Stop:
        def on_validation(self, validation):
            return False

    run = competitor.train(
        PENDULUM, tmp_path / "run", init_from=file, callbacks=[Stop()], **settings
    )
    assert "Distilling" in capsys.readouterr().out
    assert gap(run.agent(0), policy) < 0.1  # of a range of 4


def test_scores_for_one_sides_choices_start_that_side(farm, tmp_path):
    file = save(
        tmp_path / "minus.onnx", 3, [("Gemm", [[0, 0, 0], [0, 0, 0], [-3, 0, 3]], [0, 1, 0])]
    )
    run = competitor.train(
        UNEQUAL, tmp_path / "run", init_from=file, farm=farm, steps=50, hidden=32
    )
    agent = competitor.load(run, 0, "minus")
    assert [agent.act({"noise": [0, 0], "number": [n]}) for n in (-0.8, 0, 0.8)] == [0, 1, 2]


def test_files_that_will_not_do_are_refused_by_name(farm, tmp_path):
    def refused(file, words, **settings):
        with pytest.raises(CompetitorError, match=words):
            competitor.train(PENDULUM, tmp_path / "run", init_from=file, farm=farm, **settings)

    (text := tmp_path / "text.onnx").write_text("not a model")
    refused(text, "no ONNX model")
    refused(save(tmp_path / "a.onnx", 4, [("MatMul", np.ones((4, 1)))]), "takes 4 values")
    refused(file := save(tmp_path / "b.onnx", 3, [("MatMul", np.ones((3, 2)))]), "gives 2 values")
    refused(save(tmp_path / "c.onnx", 3, [("MatMul", np.full((3, 1), np.nan))]), "NaN")
    refused(file, "has no actor", algo="dqn")
    onnx.save(onnx.load(file), file, save_as_external_data=True, size_threshold=0)
    refused(file, "another file")
    assert not (tmp_path / "run/run.json").exists()


def test_of_a_value_and_logits_the_logits_are_played(tmp_path):
    model = onnx.load(save(tmp_path / "a.onnx", 1, [("MatMul", [[1, 2, 3]])]))
    model.graph.node.append(helper.make_node("ReduceSum", ["n0"], ["value"]))
    model.graph.output.insert(0, helper.make_tensor_value_info("value", TensorProto.FLOAT, None))
    assert Foreign(model.SerializeToString(), "a")(np.ones(1)).tolist() == [1, 2, 3]
