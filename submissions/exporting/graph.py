"""A stateless agent as one ONNX graph: `obs[batch, N]` to `action[batch, M]`."""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, checker, helper, numpy_helper

from competitor.policy.ace import LEAST_SPREAD, Ensemble
from competitor.policy.agent import Agent
from competitor.policy.network import LAYER_NORM_EPSILON, Weights, depth
from competitor.policy.normaliser import CLIP, Normaliser
from envfarm.actions import ActionScale

OPSET = 17
IR_VERSION = 8  # the oldest with that opset. The default is the newest, which graders cannot load.


class _Graph:
    """Calling it adds a node, and returns the name of its output."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, out: str = "", **attributes: Any) -> str:
        """An input that is not a name is a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        out = out or f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [out], **attributes))
        return out

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name


def model(agent: Agent) -> bytes:
    op, scale = _Graph(), agent.pipeline.scale
    _scale(op, _decide(op, agent.policy), scale)
    obs, action = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size])
        for name, size in (("obs", agent.pipeline.layout.size), ("action", scale.size))
    )
    result = helper.make_model(
        helper.make_graph(op.nodes, "agent", [obs], [action], op.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="competitor",
    )
    checker.check_model(result, full_check=True)
    return result.SerializeToString()


def _decide(op: _Graph, policy: Ensemble) -> str:
    """[batch, actions] in [-1, 1]. Follows `Ensemble.ballot` and `Ensemble.tally`."""
    obs = op("Unsqueeze", "obs", [1])  # the middle axis will count proposals
    seen = {member: _normalise(op, obs, member.normaliser) for member in policy.members}
    outputs = [
        _network(op, member.actor, op("MatMul", seen[member], member.actor["weight0"][0]))
        for member in policy.members
    ]
    proposals = op("Tanh", op("Concat", *outputs, axis=1))
    if policy.actors == 1:
        return op("Squeeze", proposals, [1])
    if policy.vote == "blend":
        middle = op("ReduceMean", proposals, axes=[1])
        halfway = op("Div", op("Add", proposals, middle), 2.0)
        proposals = op("Concat", proposals, halfway, middle, axis=1)
    columns = []
    for member in policy.members:
        if member.critic:
            # The observation's share of the first layer is the same for every proposal.
            of_obs, of_action = np.split(member.critic["weight0"][0], [member.normaliser.mean.size])
            first = op(
                "Add", op("MatMul", proposals, of_action), op("MatMul", seen[member], of_obs)
            )
            columns.append(_network(op, member.critic, first))
    scores = op("Concat", *columns, axis=2)  # [batch, proposals, critics]
    if policy.vote != "mean":
        scores = op("Sub", scores, op("Gather", scores, [0], axis=1))
        spread = op("Sub", op("ReduceMax", scores, axes=[1]), op("ReduceMin", scores, axes=[1]))
        scores = op("Div", scores, op("Add", spread, LEAST_SPREAD))
    winner = op("ArgMax", op("ReduceSum", scores, [2], keepdims=0), axis=1)
    return op("GatherND", proposals, winner, batch_dims=1)


def _normalise(op: _Graph, obs: str, normaliser: Normaliser) -> str:
    return op("Clip", op("Mul", op("Sub", obs, normaliser.mean), normaliser.scale), -CLIP, CLIP)


def _network(op: _Graph, weights: Weights, x: str) -> str:
    """The rest of a network, from `x`: its input times its first weight."""
    x = op("Add", x, weights["bias0"].ravel())
    for i in range(depth(weights) - 1):
        if f"gain{i}" in weights:
            gain, shift = weights[f"gain{i}"].ravel(), weights[f"shift{i}"].ravel()
            x = op("LayerNormalization", x, gain, shift, epsilon=LAYER_NORM_EPSILON)
        x = op("MatMul", op("Relu", x), weights[f"weight{i + 1}"][0])
        x = op("Add", x, weights[f"bias{i + 1}"].ravel())
    return x


def _scale(op: _Graph, action: str, scale: ActionScale) -> None:
    low, high = scale.low.ravel(), scale.high.ravel()
    action = op("Add", op("Mul", action, high / 2 - low / 2), high / 2 + low / 2)
    if scale.dtype.kind != "f":
        action = op("Round", action)
    # A bound that float32 cannot hold is rounded inwards, so that no action leaves the range.
    floor, ceiling = low.astype(np.float32), high.astype(np.float32)
    floor = np.where(floor < low, np.nextafter(floor, ceiling), floor)
    ceiling = np.where(ceiling > high, np.nextafter(ceiling, floor), ceiling)
    op("Min", op("Max", action, floor), ceiling, out="action")
