"""`--init-from FILE.onnx`: an actor of ours that acts as that graph does.

A plain graph's weights are taken as they are. Any other is distilled, by DAgger (arXiv 1011.0686).
"""

import itertools
from collections.abc import Callable

import numpy as np
import torch

from competitor.errors import AgentError
from competitor.evaluation.contenders import read_onnx
from competitor.evaluation.trial import TRAINING_SEEDS
from competitor.learners.imitation import Student
from competitor.memory.scales import Moments
from competitor.policy.ace import Ensemble, Member
from competitor.policy.normaliser import Normaliser
from competitor.policy.seats import has_roles
from competitor.policy.spec import Perceptron, Weights
from competitor.rollout.bout import Bout, cut_at
from competitor.rollout.foreign import Foreign, Reader
from competitor.runs.record import Record
from competitor.training.demonstrations import decisions_for
from competitor.training.plain import layers_of
from envfarm.client.lease import LeasedEnv
from envfarm.envs.actions import ActionParts, numbers_of
from envfarm.envs.game import Side
from envfarm.envs.layout import Layout

ROUNDS = 4
MOST_STEPS, FEWEST_STEPS = 5000, 100  # in a round, which is otherwise a fortieth of the run's
UPDATES = 1500  # in a round
NOISE = 0.1  # on the driver's actions
AGREEING = 1e-3  # the mean gap in [-1, 1], for weights to be taken as they are
WIDER = 3  # statistics this much wider than those seen, so that the clip cuts off little


class _Teacher:
    """The graph, from the run's flat observation to its decision, in the seats that it fits."""

    def __init__(self, source: str, env: LeasedEnv, record: Record) -> None:
        self.graph, self._pipeline = Foreign(read_onnx(source), source), record.pipeline
        pipeline, troubles = record.pipeline, {}
        whole = slice(None), Reader(env.action_space, source), pipeline.scale
        self.seats = {}
        for place in (0, 1):
            self.seats[place] = whole
            if pipeline.seats and has_roles(pipeline):
                seat, side = pipeline.seats[place], Side.from_data(env.game["sides"][place])
                span = slice(seat["offset"], seat["offset"] + Layout.from_data(seat["leaves"]).size)
                scale = ActionParts(seat["form"], False) if seat["form"] else pipeline.scale
                self.seats[place] = span, Reader(side.action_space, source), scale
            try:
                span, read, _ = self.seats[place]
                read.check(self.graph(pipeline.layout.flatten(env.example_observation)[span]))
            except AgentError as error:
                troubles[str(error)] = self.seats.pop(place)
        if not self.seats:
            raise AgentError(f"{' '.join(troubles)} Use the env that it was made for.")

    def __call__(self, flat: np.ndarray, place: int) -> np.ndarray:
        span, read, scale = self.seats[place]
        decision = decisions_for(scale, numbers_of(read(self.graph(flat[span])))[None])[0]
        return np.pad(decision, (0, self._pipeline.scale.size - len(decision)))


def take_over(source: str, env: LeasedEnv, record: Record, say: Callable[[str], None]) -> Member:
    pipeline, s, own = record.pipeline, record.config.run, record.config.learner
    if pipeline.pixels:
        raise AgentError("An encoder cannot start from an ONNX file. Add --pixels none.")
    teacher, rng = _Teacher(source, env, record), np.random.default_rng(s.seed)
    steps = min(max(s.steps // 40, FEWEST_STEPS), MOST_STEPS)
    windows, taught = _watch(env, record, teacher, None, steps, rng)
    (moments := Moments(pipeline.size, np.inf)).add(windows[:, -1])
    normaliser = moments.normaliser()
    sizes = pipeline.size * pipeline.window, *[own.hidden] * own.layers, pipeline.scale.size
    spec = Perceptron(sizes, own.layer_norm)
    if copied := _copied(teacher.graph, spec, normaliser):
        policy = Ensemble([copied])
        if np.abs(np.array([policy(window) for window in windows]) - taught).mean() < AGREEING:
            say(f"Took over the weights of {source}.")
            return copied
    say(f"Distilling {source}, which is not shaped as this run's actor is.")
    pupil = Student(spec, s.seed)
    for turn in range(1, ROUNDS + 1):
        seen, wanted = torch.tensor(normaliser(windows)).flatten(1), torch.tensor(taught)
        student = Member(normaliser, pupil.fit(seen, wanted, min(UPDATES, 3 * steps), 2e-3))
        if turn < ROUNDS:
            more = _watch(env, record, teacher, Ensemble([student]), steps, rng)
            windows, taught = map(np.concatenate, zip((windows, taught), more, strict=True))
    return student


def _watch(
    env: LeasedEnv,
    record: Record,
    teacher: _Teacher,
    student: Ensemble | None,
    steps: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The windows that the student, or else the teacher, comes to; and what the teacher does."""
    pipeline, windows, taught = record.pipeline, list[np.ndarray](), []
    limit = cut_at(record.task.frame_limit, env.time_limit)
    for tries, place in enumerate(itertools.cycle(teacher.seats)):
        if tries >= steps and not windows:
            raise AgentError("The env's first observations are not finite. Mend that.")
        if len(windows) >= steps:
            break
        seed = int(rng.integers(*TRAINING_SEEDS)) // 2 * 2 + place
        bout, sight = Bout(env, seed, limit, pipeline.layout), pipeline.sight()
        while not bout.end and len(windows) < steps:
            windows.append(sight.push(bout.frame))
            taught.append(teacher(bout.frame, place))
            decision = student(windows[-1]) if student else taught[-1]
            noisy = (decision + rng.normal(0, NOISE, len(decision))).astype(np.float32)
            bout.step(pipeline.scale(noisy), pipeline.skip)
    return np.array(windows), np.array(taught, np.float32)


def _copied(graph: Foreign, spec: Perceptron, seen: Normaliser) -> Member | None:
    """With the graph's weights, made to take normalised inputs."""
    layers = layers_of(graph) or []
    if spec.layer_norm or [w.shape for w, _ in layers] != [one[1:3] for one in spec.layers]:
        return None
    normaliser = seen._replace(scale=seen.scale / np.float32(WIDER))
    weight, bias = layers[0]
    layers[0] = weight / normaliser.scale[:, None], bias + normaliser.mean @ weight
    arrays: dict[str, np.ndarray] = {}
    for layer, (weight, bias) in zip(spec.layers, layers, strict=True):
        shaped = weight[None], np.broadcast_to(bias, (1, 1, layer.outputs))
        arrays |= {
            n: np.array(a, np.float32, order="C") for n, a in zip(layer.names, shaped, strict=True)
        }
    return Member(normaliser, Weights(spec, arrays))
