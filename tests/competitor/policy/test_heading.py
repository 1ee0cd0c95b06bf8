import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from competitor.config.settings import RunSettings
from competitor.design.selection import select
from competitor.errors import SettingsError
from competitor.policy.ace import Ensemble, Member
from competitor.policy.normaliser import Normaliser
from competitor.policy.pipeline import Pipeline
from competitor.policy.spec import Perceptron, Weights
from competitor.policy.task import Task
from competitor.runs.agent import Agent
from envfarm.envs.actions import ActionScale
from envfarm.envs.layout import Layout
from submissions.exporting import graph

LAYOUT = Layout.record({"body": np.zeros(4), "goal": np.zeros(3), "speed": np.zeros(3)})
FEATURES = select(LAYOUT.names, RunSettings(heading=["body", "goal"], drop=["speed[2]"]))


@given(st.floats(-3, 3), st.floats(-1, 1), st.floats(-1, 1))
def test_a_scene_looks_the_same_whichever_way_the_body_faces(yaw, about_x, about_y):
    lean, turn = Rotation.from_rotvec([about_x, about_y, 0]), Rotation.from_euler("z", yaw)
    upright = np.r_[np.roll(lean.as_quat(), 1), 1, 2, 3, 4, 5]
    for sign in (1, -1):  # both stand for one rotation
        turned = np.r_[sign * np.roll((turn * lean).as_quat(), 1), turn.apply([1, 2, 3]), 4, 5, 6]
        assert FEATURES(np.float32(turned), None)[0] == pytest.approx(upright, abs=1e-4)


def test_the_stage_is_stored_and_exported():
    rng, spec = np.random.default_rng(0), Perceptron((9, 8, 2))
    actor = Weights(spec, {n: rng.normal(0, 0.3, s).astype("f") for n, s in spec.shapes().items()})
    member = Member(Normaliser(np.zeros(9, "f"), np.ones(9, "f")), actor)
    pipeline = Pipeline(1, LAYOUT, 1, ActionScale([-1, -1], [1, 1]), FEATURES)
    agent = Agent(Pipeline.from_data(pipeline.to_data()), Ensemble([member]), Task("any"))
    flat = rng.normal(size=(20, 10)).astype("f")
    [theirs] = onnxruntime.InferenceSession(graph.model(agent)).run(None, {"obs": flat})
    ours = [agent.policy(FEATURES(one, None)[0][None]) for one in flat]
    assert theirs == pytest.approx(np.array(ours), abs=1e-5)


@pytest.mark.parametrize("heading", [["goal"], ["body", "goal[0]"]])
def test_what_is_no_quaternion_or_vector_is_refused(heading):
    with pytest.raises(SettingsError, match="--heading 'goal"):
        select(LAYOUT.names, RunSettings(heading=heading))
