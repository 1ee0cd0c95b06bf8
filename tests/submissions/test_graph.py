import numpy as np
import onnx
import onnxruntime
import pytest

from competitor.policy.pipeline import Pipeline
from competitor.runs.agent import Agent, Task
from envfarm.envs.actions import ActionScale
from envfarm.envs.layout import Layout
from submissions.exporting.graph import model

# The last rows are far enough out for the normalisers to clip them.
OBS = np.float32(np.random.default_rng(1).normal(size=(200, 5)) * np.geomspace(1, 30, 200)[:, None])


def agent_of(policy, low, high, dtype=np.float32):
    pipeline = Pipeline(1, Layout.record(OBS[0]), 1, ActionScale(low, high, dtype))
    return Agent(pipeline, policy, Task("None-v0"))


def through_graph(agent):
    return onnxruntime.InferenceSession(model(agent)).run(["action"], {"obs": OBS})[0]


@pytest.mark.parametrize(
    ("members", "vote"), [(1, "blend"), (4, "mean"), (4, "normalised"), (4, "blend")]
)
def test_a_batch_through_the_graph_gives_each_rows_own_action(ensemble, members, vote):
    agent = agent_of(ensemble(5, 2, members, vote), [-2, 0], [2, 10])
    expected = np.array([agent.act(row) for row in OBS])
    assert through_graph(agent) == pytest.approx(expected, abs=1e-3)
    assert np.ptp(expected, axis=0).max() > 1  # or any graph would pass


def test_the_graph_has_the_graders_names_shapes_and_versions(ensemble):
    graph = onnx.load_from_string(model(agent_of(ensemble(5, 2), [[0, 0]], [[1, 1]])))
    ends = [*graph.graph.input, *graph.graph.output]
    shapes = [[d.dim_param or d.dim_value for d in end.type.tensor_type.shape.dim] for end in ends]
    assert [end.name for end in ends] == ["obs", "action"]
    assert shapes == [["batch", 5], ["batch", 2]]
    assert {end.type.tensor_type.elem_type for end in ends} == {onnx.TensorProto.FLOAT}
    assert [(opset.domain, opset.version) for opset in graph.opset_import] == [("", 17)]
    assert graph.ir_version <= 10  # the newest that onnxruntime 1.20 loads


def test_actions_reach_bounds_that_float32_cannot_hold_and_never_pass_them(ensemble):
    policy = ensemble(5, 2, 1)
    policy.members[0].actor["weight2"] *= 0
    policy.members[0].actor["bias2"][:] = [-50, 50]
    actions = through_graph(agent_of(policy, [-0.1, -0.1], [0.1, 0.1], np.float64)).astype(float)
    assert abs(actions).max() <= 0.1
    assert actions[0] == pytest.approx([-0.1, 0.1])


def test_whole_actions_are_rounded_as_the_agent_rounds_them(ensemble):
    agent = agent_of(ensemble(5, 2), [0, 0], [9, 9], np.int64)
    assert np.array_equal(through_graph(agent), [agent.act(row) for row in OBS])
