"""Polishes an agent for round 1 of AI for Prosthetics, by the twin's derivatives.

A critic's estimate is too rough to find the last few points of a start. The twin is quick enough to
be differentiated instead. Each noisy episode is linearised, with the actor in the loop. A backward
sweep (iLQR: Tassa, Mansard and Todorov, 2014) then gives a Gauss-Newton step for every decision,
and the actor is fitted to those. A round that does not help is undone.
"""

import argparse
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear
from torch import Tensor

import competitor
from competitor.learners.stack import Stack
from competitor.policy.ace import Ensemble, Member
from competitor.policy.network import Network
from competitor.tasks.osim.prosthetics import (
    LOWEST_PELVIS,
    ROUND_1_FRAMES,
    ROUND_1_SPEED,
    Prosthetics,
)
from competitor.tasks.osim.twin.simulation import Twin

NUDGE = 1e-5  # for a finite difference
STEEPEST = 300  # a slope past this is a force that jumped
DAMPING, LONGEST_STEP = 3.0, 0.15  # of a change in an action, which runs from -1 to 1
NOISES = 0.02, 0.06, 0.15
EPISODES_A_ROUND, REMEMBERED, FITS, RATE = 12, 24, 20, 1e-4
TRIALS, TRIAL_NOISE = 24, 0.03
DOOMED = 12  # decisions before a fall, which small steps cannot mend


@dataclass
class Episode:
    states: Sequence[tuple[np.ndarray, int]]
    seen: np.ndarray
    actions: np.ndarray
    errors: np.ndarray  # of speed, [decisions, frames]. Their squares are the points lost.


class Body:
    """The twin, a decision at a time, as the agent sees it."""

    def __init__(self, agent: competitor.Agent) -> None:
        self._env, self._pipeline = Prosthetics(engine="twin"), agent.pipeline
        self._normaliser = agent.policy.members[0].normaliser
        assert isinstance(self._env.simulation, Twin)
        self._twin = twin = self._env.simulation
        self.decisions = ROUND_1_FRAMES // agent.pipeline.skip
        names = agent.pipeline.layout.names
        self._flat = twin.probe([name.replace("pros_foot_r_0", "pros_foot_r") for name in names])
        self._pelvis = twin.probe(["body_vel.pelvis[0]", "body_pos.pelvis[1]"])
        free, muscles = twin.blueprint.free, len(twin.muscle_names)
        counts = {"position": free, "speed": free, "activation": muscles, "fibre": muscles}
        self._moving = [twin.state[name][:count] for name, count in counts.items()]
        self._splits = np.cumsum(list(counts.values()))[:-1]
        self._units = np.repeat([0.2, 1, 0.3, 0.02], list(counts.values()))

    def play(
        self, actor: Stack, decisions: int, noise: float, rng: np.random.Generator
    ) -> tuple[Episode, bool]:
        """And whether it fell."""
        network, rows, fell = Network(actor.weights()), [], False
        self._env.reset()
        while len(rows) < decisions and not fell:
            state, seen = self._twin.save(), self._see()
            action = np.tanh(network(seen.astype(np.float32)[None, None])[0, 0])
            action = np.clip(action + rng.normal(0, noise, action.shape), -1, 1)
            rows.append((state, seen, action, self._act(action)))
            fell = self._pelvis()[1] < LOWEST_PELVIS
        states, *columns = zip(*rows, strict=True)
        return Episode(states, *map(np.array, columns)), fell

    def slopes(self, episode: Episode, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Of the next state and the errors by the state and action, and of what is seen."""
        size, action = len(self._units), episode.actions[step]

        def outcome(nudge: np.ndarray) -> np.ndarray:
            self._twin.restore(episode.states[step])
            changes = np.split(nudge[:size] * self._units, self._splits)
            for part, change in zip(self._moving, changes, strict=True):
                part += change
            self._twin.measure()
            seen, errors = self._see(), self._act(action + nudge[size:])
            return np.concatenate([np.concatenate(self._moving) / self._units, errors, seen])

        nudges = NUDGE * np.eye(size + len(action))
        usual = outcome(0 * nudges[0])
        slopes = np.zeros((len(usual), len(nudges)))
        for column, nudge in enumerate(nudges):
            for sign in (1, -1):
                slope = (outcome(sign * nudge) - usual) * sign / NUDGE
                if np.abs(slope[:size]).max() < STEEPEST:
                    slopes[:, column] = slope
                    break
        features = episode.seen.shape[1]
        return slopes[:-features], slopes[-features:, :size]

    def _see(self) -> np.ndarray:
        assert self._pipeline.features
        return self._normaliser(self._pipeline.features(self._flat(), None)[0])

    def _act(self, action: np.ndarray) -> np.ndarray:
        errors = np.empty(self._pipeline.skip)
        for frame in range(len(errors)):
            self._twin.advance((action + 1) / 2)
            errors[frame] = self._pelvis()[0] - ROUND_1_SPEED
        return errors


def sweep(
    slopes: list[np.ndarray], errors: np.ndarray, actions: np.ndarray, damping: float
) -> np.ndarray:
    """Each decision's best change within [-1, 1], if those after it answer as best they can.

    A slope is that of the next state and then the errors, by the state and then the action.
    """
    count = actions.shape[1]
    size = slopes[0].shape[1] - count
    curve, tilt, changes = np.zeros((size, size)), np.zeros(size), np.zeros_like(actions)
    for step in reversed(range(len(slopes))):
        moves, errs = slopes[step][:size], slopes[step][size:]
        hessian = errs.T @ errs + moves.T @ curve @ moves
        hessian[size:, size:] += damping * np.eye(count)
        gradient = errs.T @ errors[step] + moves.T @ tilt
        own = hessian[size:, size:]
        root, bounds = cholesky(own), (-1 - actions[step], 1 - actions[step])
        best = lsq_linear(root, -solve_triangular(root, gradient[size:], "T"), bounds, "bvls")
        changes[step], free = best.x, best.active_mask == 0
        gains = np.zeros((count, size))
        gains[free] = -np.linalg.solve(own[np.ix_(free, free)], hessian[size:, :size][free])
        answered = np.vstack([np.eye(size), gains])
        curve = answered.T @ hessian @ answered
        curve = (curve + curve.T) / 2
        tilt = answered.T @ (gradient + hessian[:, size:] @ best.x)
    return changes


def lesson(body: Body, actor: Stack, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """What one episode saw, and better actions for it. Most stop halfway, as the start counts."""
    decisions = rng.choice([body.decisions, body.decisions // 2], p=[1 / 3, 2 / 3])
    episode, fell = body.play(actor, decisions, rng.choice(NOISES), rng)
    kept = max(len(episode.seen) - DOOMED * fell, 1)
    seen = torch.tensor(episode.seen[:kept], dtype=torch.float32)
    answers = torch.vmap(torch.func.jacrev(lambda row: actor(row[None])[0, 0].tanh()))(seen)
    slopes = []
    for step, answer in enumerate(answers.numpy(force=True)):
        slope, sight = body.slopes(episode, step)
        size = sight.shape[1]
        slope[:, :size] += slope[:, size:] @ answer @ sight
        slopes.append(slope)
    changes = sweep(slopes, episode.errors, episode.actions[:kept], DAMPING)
    changes = torch.tensor(changes.clip(-LONGEST_STEP, LONGEST_STEP), dtype=torch.float32)
    return seen, (actor(seen)[0].tanh().detach() + changes).clamp(-1, 1)


def trial(body: Body, actor: Stack, noise: float, episodes: int) -> float:
    """The mean score, with the same noise at every call."""
    rng = np.random.default_rng(0)
    played = (body.play(actor, body.decisions, noise, rng)[0] for _ in range(episodes))
    return float(np.mean([(ROUND_1_SPEED**2 - episode.errors**2).sum() for episode in played]))


def polish(agent: competitor.Agent, rounds: int, seed: int) -> competitor.Agent:
    body, member, rng = Body(agent), agent.policy.members[0], np.random.default_rng(seed)
    actor, best = Stack(member.actor.spec, torch.Generator()), member.actor
    actor.adopt(best)
    optimiser = torch.optim.Adam(actor.parameters(), RATE, betas=(0.8, 0.99))
    lessons: deque[tuple[Tensor, Tensor]] = deque(maxlen=REMEMBERED)
    record = trial(body, actor, TRIAL_NOISE, TRIALS)
    for turn in range(1, rounds + 1):
        for _ in range(EPISODES_A_ROUND):
            lessons.append(lesson(body, actor, rng))
            seen, better = map(torch.cat, zip(*lessons, strict=True))
            for _ in range(FITS):
                optimiser.zero_grad()
                (actor(seen)[0].tanh() - better).square().mean().backward()
                optimiser.step()
        if (score := trial(body, actor, TRIAL_NOISE, TRIALS)) > record:
            best, record = actor.weights(), score
        else:
            actor.adopt(best)
            lessons.clear()
        print(
            f"Round {turn}, {time.process_time():.0f} s: {score:.1f} with noise. "
            f"The best has {record:.1f}, and {trial(body, actor, 0, 1):.1f} without.",
            flush=True,
        )
    policy = Ensemble([Member(member.normaliser, best, step=member.step)])
    return competitor.Agent(agent.pipeline, policy, agent.task, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("source", help="a run of zoo:OsimProsthetics-v0's recipe, or its agent")
    parser.add_argument("out", type=Path, help="the agent file to write")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    agent = competitor.load(options.source)
    if agent.task.id != "OsimProsthetics-v0" or agent.task.args.get("difficulty"):
        parser.error(f"{options.source} does not play round 1 of OsimProsthetics-v0")
    polish(agent, options.rounds, options.seed).save(options.out)


if __name__ == "__main__":
    main()
