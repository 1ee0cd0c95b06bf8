"""A stateless agent as one ONNX graph: `obs[batch, N]` to `action[batch, M]`."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, checker, helper, numpy_helper

from competitor.policy.ace import LEAST_SPREAD, Ensemble
from competitor.policy.features import LEAST_TWIST
from competitor.policy.network import stacks
from competitor.policy.normaliser import CLIP
from competitor.policy.pipeline import Pipeline
from competitor.policy.pixels import Pixels
from competitor.policy.spec import LAYER_NORM_EPSILON, Weights
from competitor.runs.agent import Agent
from envfarm.envs.actions import ActionScale, spans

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
    op, pipeline, policy = _Graph(), agent.pipeline, agent.policy
    features = _resize(op, pipeline.pixels) if pipeline.pixels else _select(op, pipeline)
    seen = _see(op, features, policy)
    decision = _score(op, features, seen, policy) if policy.chooses else _decide(op, seen, policy)
    pieces = []
    for piece, span in spans(pipeline.scale):
        values = op("Slice", decision, [span.start], [span.stop], [1])
        if isinstance(piece, ActionScale):
            pieces.append(_scale(op, values, piece))
        else:
            pieces.append(
                op("Gather", piece.table.astype(float), op("ArgMax", values, axis=1, keepdims=0))
            )
    op("Concat", *pieces, axis=1, out="action")
    obs, action = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size])
        for name, size in (("obs", pipeline.layout.size), ("action", pipeline.scale.low.size))
    )
    result = helper.make_model(
        helper.make_graph(op.nodes, "agent", [obs], [action], op.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="competitor",
    )
    checker.check_model(result, full_check=True)
    return result.SerializeToString()


def _select(op: _Graph, pipeline: Pipeline) -> str:
    """[batch, features]. Follows `Features`, which has no differences in a stateless agent."""
    if not (features := pipeline.features):
        return "obs"
    origins, is_relative = np.zeros(pipeline.layout.size, int), np.zeros(pipeline.layout.size)
    origins[features.relative[:, 0]], is_relative[features.relative[:, 0]] = (
        features.relative[:, 1],
        1,
    )
    values = op("Sub", "obs", op("Mul", op("Gather", "obs", origins, axis=1), is_relative))
    if not len(features.heading):
        return op("Gather", values, features.take, axis=1)
    places = np.arange(pipeline.layout.size)  # of each value, once the turned ones follow them all
    places[features.heading.T.ravel()] = len(places) + np.arange(features.heading.size)
    values = op("Concat", values, *_turn(op, values, features.heading), axis=1)
    return op("Gather", values, places[features.take], axis=1)


def _turn(op: _Graph, values: str, pairs: np.ndarray) -> tuple[str, str]:
    """The first of each pair, and the second, as [batch, pairs]."""
    size = op("Add", op("ReduceL2", op("Gather", values, pairs[0], axis=1), axes=[1]), LEAST_TWIST)
    c, s = (op("Div", op("Gather", values, [i], axis=1), size) for i in pairs[0])
    whole = op("Sub", op("Mul", c, c), op("Mul", s, s)), op("Mul", op("Mul", c, s), 2.0)
    which = (np.arange(len(pairs)) >= 2).astype(int)  # the quaternion turns by half of the angle
    cos, sin = (
        op("Gather", op("Concat", *both, axis=1), which, axis=1)
        for both in zip((c, s), whole, strict=True)
    )
    a, b = (op("Gather", values, column, axis=1) for column in pairs.T)
    return (
        op("Add", op("Mul", a, cos), op("Mul", b, sin)),
        op("Sub", op("Mul", b, cos), op("Mul", a, sin)),
    )


def _resize(op: _Graph, pixels: Pixels) -> str:
    """[batch, features]. Follows `Pixels`."""
    rows, columns = (
        np.add.reduceat(np.eye(length), starts)
        for length, starts in zip(pixels.source, pixels.starts, strict=False)
    )
    x = op(
        "Transpose", op("Reshape", "obs", [0, pixels.planes, *pixels.source]), perm=[0, 2, 3, 1, 4]
    )
    x = op("MatMul", op("Reshape", x, [0, 0, 0, len(pixels.mix)]), pixels.mix)
    x = op("MatMul", op("MatMul", rows, op("Transpose", x, perm=[0, 3, 1, 2])), columns.T)
    return op("Flatten", op("Floor", op("Div", x, pixels.divisor)))


def _see(op: _Graph, features: str, policy: Ensemble) -> str:
    """[batch, members, 1, inputs]. Follows `Member.see`.

    Networks run on [batch, members, rows, values], since a node costs more than its arithmetic.
    """
    members = policy.members
    mean, scale = np.stack([member.normaliser for member in members], 1)[:, :, None]
    seen = op("Mul", op("Sub", op("Unsqueeze", features, [1, 2]), mean), scale)
    seen = op("Clip", seen, -CLIP, CLIP)
    encoded = []
    for place, weights in enumerate(member.encoder for member in members if member.encoder):
        channels = weights.spec.channels
        side = math.isqrt(mean.shape[-1] // channels)
        x = op("Reshape", op("Gather", seen, place, axis=1), [0, channels, side, side])
        for i, (_, _, stride) in enumerate(weights.spec.layers):
            x = op("Conv", x, weights[f"kernel{i}"], weights[f"bias{i}"], strides=[stride] * 2)
            x = op("Relu", x)
        encoded.append(op("Reshape", op("Transpose", x, perm=[0, 2, 3, 1]), [0, 1, 1, -1]))
    return op("Concat", *encoded, axis=1) if encoded else seen


def _score(op: _Graph, features: str, seen: str, policy: Ensemble) -> str:
    """[batch, choices], their totals. Follows `Member.scores`."""

    def run(weights: Weights, x: str) -> str:
        first = op("Add", op("MatMul", x, weights["weight0"]), weights["bias0"])
        return _network(op, weights, first)

    outputs = []
    for place, member in enumerate(policy.members):
        scores = run(member.actor, x := op("Gather", seen, [place], axis=1))
        if member.shared:
            task = op("Gather", features, np.arange(-member.actor.spec.count, 0), axis=1)
            scores = op("ReduceSum", op("Mul", scores, op("Unsqueeze", task, [2, 3])), [1])
            scores = op("Add", scores, op("Mul", run(member.shared, x), member.choice["pull"]))
        outputs.append(scores)
    return _tally(op, op("Squeeze", op("Concat", *outputs, axis=1), [2]), policy)


def _decide(op: _Graph, seen: str, policy: Ensemble) -> str:
    """[batch, actions] in [-1, 1]. Follows `Ensemble.ballot`."""
    members = policy.members
    inputs = members[0].actor.spec.sizes[0]
    outputs, places = [], []
    for actors, group in stacks([member.actor for member in members]):
        first = op("MatMul", op("Gather", seen, group, axis=1), actors["weight0"])
        outputs.append(_network(op, actors, op("Add", first, actors["bias0"])))
        places += group
    proposals = op("Gather", op("Concat", *outputs, axis=1), np.argsort(places), axis=1)
    proposals = op("Squeeze", op("Tanh", proposals), [2])  # [batch, proposals, actions]
    if policy.actors == 1:
        return op("Squeeze", proposals, [1])
    if policy.vote == "blend":
        middle = op("ReduceMean", proposals, axes=[1])
        halfway = op("Div", op("Add", proposals, middle), 2.0)
        proposals = op("Concat", proposals, halfway, middle, axis=1)
    outputs = []
    for critics, group in stacks([member.critic for member in members]):
        if critics:
            # The observation's share of the first layer is the same for every proposal.
            of_obs, of_action = np.split(critics["weight0"], [inputs], axis=1)
            shared = op("MatMul", op("Gather", seen, group, axis=1), of_obs)
            first = op("MatMul", op("Unsqueeze", proposals, [1]), of_action)
            outputs.append(
                _network(op, critics, op("Add", first, op("Add", shared, critics["bias0"])))
            )
    scores = op("Squeeze", op("Concat", *outputs, axis=1), [3])  # [batch, critics, proposals]
    winner = op("ArgMax", _tally(op, scores, policy), axis=1)
    return op("GatherND", proposals, winner, batch_dims=1)


def _tally(op: _Graph, scores: str, policy: Ensemble) -> str:
    """[batch, voters, proposals] to [batch, proposals]. Follows `Ensemble.tally`."""
    if policy.vote != "mean":
        scores = op("Sub", scores, op("Gather", scores, [0], axis=2))
        spread = op("Sub", op("ReduceMax", scores, axes=[2]), op("ReduceMin", scores, axes=[2]))
        scores = op("Div", scores, op("Add", spread, LEAST_SPREAD))
    return op("ReduceSum", scores, [1], keepdims=0)


def _network(op: _Graph, weights: Weights, x: str) -> str:
    """The rest of a stack of networks, from the output `x` of its first linear layer."""
    for layer, following in pairwise(weights.spec.layers):
        if layer.normed:
            gain, shift = (weights[name] for name in layer.names[2:])
            # The operator takes one gain for all, and each member has its own.
            x = op("LayerNormalization", x, np.ones(layer.outputs), epsilon=LAYER_NORM_EPSILON)
            x = op("Add", op("Mul", x, gain), shift)
        weight, bias = (weights[name] for name in following.names[:2])
        x = op("Add", op("MatMul", op("Relu", x), weight), bias)
    return x


def _scale(op: _Graph, action: str, scale: ActionScale) -> str:
    low, high = scale.low.ravel(), scale.high.ravel()
    if scale.groups is not None:
        action = op("Gather", action, scale.groups, axis=1)
    action = op("Add", op("Mul", action, high / 2 - low / 2), high / 2 + low / 2)
    if scale.dtype.kind != "f":
        action = op("Round", action)
    # A bound that float32 cannot hold is rounded inwards, so that no action leaves the range.
    floor, ceiling = low.astype(np.float32), high.astype(np.float32)
    floor = np.where(floor < low, np.nextafter(floor, ceiling), floor)
    ceiling = np.where(ceiling > high, np.nextafter(ceiling, floor), ceiling)
    return op("Min", op("Max", action, floor), ceiling)
