"""Speed with two workers, side by side with bare processes and `AsyncVectorEnv`.

Rollouts and the bare simulators play the same episode, of the zoo's agent. Each figure is a median
of turns taken in rotation, in simulator frames a second. It needs `scripts/setup.sh mujoco`.
"""

import asyncio
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import psutil
from measuring import Results, env_id, farm, parser

import competitor
from competitor.policy.ace import Ensemble, Member
from competitor.rollout.actors import ActionNoise
from competitor.rollout.messages import Job, Setup, Start
from competitor.training.collection import CHUNK_STEPS
from competitor.workers.crew import Crew
from competitor.workers.leases import Leases
from envfarm import Farmer
from envfarm.envs import catalogue
from envfarm.net import address

HOPPER = env_id("Hopper")
TASKS = {HOPPER: {}, "OsimRun-v0": {"engine": "twin"}, "HalfCheetah-v5": {}}
WORKERS = 2
DELAY = 0.02  # seconds, each way
SECONDS = 2.0  # of one turn
Turn = Callable[[], float]

spawn = multiprocessing.get_context("spawn")


def _replay(agent: competitor.Agent, pipe: Any) -> None:
    """A bare simulator: it records one episode's actions, and then only steps through them."""
    env = catalogue.make(agent.task.id, agent.task.args)[0].env
    observation, actions, over = env.reset(seed=0)[0], [], False
    while not over and len(actions) < 1000:
        actions.append(agent.act(observation))
        observation, _, over, _, _ = env.step(actions[-1].copy())
    pipe.send(len(actions))
    while _is_asked(pipe):
        frames, began = 0, time.monotonic()
        while time.monotonic() < began + SECONDS:
            env.reset(seed=0)
            for action in actions:
                env.step(action)
            frames += len(actions)
        pipe.send(frames / (time.monotonic() - began))


def _is_asked(pipe: Any) -> bool:
    try:
        return pipe.recv()
    except EOFError:
        return False


def bare(agent: competitor.Agent) -> Turn:
    pipes = [spawn.Pipe() for _ in range(WORKERS)]
    for _, theirs in pipes:
        spawn.Process(target=_replay, args=[agent, theirs], daemon=True).start()
    print(f"An episode has {max(ours.recv() for ours, _ in pipes)} frames.")

    def turn() -> float:
        for ours, _ in pipes:
            ours.send(True)
        return sum(ours.recv() for ours, _ in pipes)

    return turn


def rollouts(agent: competitor.Agent, place: str, copies: int) -> float:
    """As in training, with noise drawn, and a new actor for each job's worth of steps."""
    old, steps = agent.policy.members[-1], CHUNK_STEPS * copies
    start = Start(0, ActionNoise(1e-9))
    with Leases(agent.task, place, None, WORKERS) as leases:
        setup = Setup(agent.pipeline, (envs := leases.take())[0].time_limit)
        with Crew(envs, WORKERS, leases, setup) as crew:
            while len(crew.lanes) < WORKERS:  # the last turn's may not be back yet
                crew.finished(0.1)
            fresh = 0
            marks = {lane: [] for lane in crew.lanes}  # when each job ended, and its steps
            while not all(m and m[-1][0] > m[0][0] + SECONDS for m in marks.values()):
                for lane in [*crew.free, *crew.openings()]:
                    if fresh <= 0:
                        policy, fresh = (
                            Ensemble([Member(old.normaliser, old.actor)]),
                            steps * WORKERS,
                        )
                    herd = Job(policy, None, steps, spares=(start,) * copies, herd=copies)
                    crew.submit(lane, herd if copies > 1 else Job(policy, start, steps, True))
                for done in crew.finished(0.1):
                    if done.fault:
                        raise SystemExit(done.fault)
                    fresh -= (taken := sum(len(chunk.rewards) for chunk in done.chunks))
                    marks[done.lane].append((time.monotonic(), taken))
    rates = (sum(n for _, n in m[1:]) / (m[-1][0] - m[0][0]) for m in marks.values())
    return sum(rates) * agent.pipeline.skip


def vector(envs: gymnasium.vector.VectorEnv) -> float:
    envs.reset(seed=0)
    actions = np.random.default_rng(0).uniform(-1, 1, (1000, envs.num_envs, 3)).astype(np.float32)
    steps, began = 0, time.monotonic()
    while time.monotonic() < began + SECONDS:
        envs.step(actions[steps % 1000])
        steps += 1
    return steps * envs.num_envs / (time.monotonic() - began)


def _relay(target: str, pipe: Any) -> None:
    async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        loop = asyncio.get_running_loop()
        try:
            while data := await reader.read(1 << 20):
                loop.call_later(DELAY, lambda d=data: writer.is_closing() or writer.write(d))
        finally:
            loop.call_later(DELAY, writer.close)

    async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        back, onward = await asyncio.open_connection(*address.parse(target), limit=1 << 20)
        await asyncio.gather(pump(reader, onward), pump(back, writer), return_exceptions=True)

    async def serve() -> None:
        server = await asyncio.start_server(join, "127.0.0.1", limit=1 << 20)
        pipe.send(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(serve())


@contextmanager
def delayed(target: str) -> Iterator[str]:
    ours, theirs = spawn.Pipe()
    (relay := spawn.Process(target=_relay, args=[target, theirs], daemon=True)).start()
    yield f"127.0.0.1:{ours.recv()}"
    relay.kill()


def at_rest(turn: Turn) -> float:
    """After a turn, the farm may still be replacing workers."""
    while psutil.cpu_percent(0.3) > 20:
        pass
    return turn()


def medians(turns: dict[str, Turn], rounds: int) -> dict[str, float]:
    speeds = [{name: at_rest(turn) for name, turn in turns.items()} for _ in range(rounds)]
    return {name: round(statistics.median(speed[name] for speed in speeds)) for name in turns}


def against_bare(agent: competitor.Agent, rounds: int, copies: int) -> dict[str, float]:
    with farm(agent.task.id, WORKERS) as (near, _), delayed(near) as far:
        turns = {
            "bare": bare(agent),
            "one env": partial(rollouts, agent, near, 1),
            "copies": partial(rollouts, agent, near, copies),
            "copies, delayed": partial(rollouts, agent, far, copies),
        }
        return medians(turns, rounds)


def against_async(count: int, rounds: int) -> dict[str, float]:
    make = partial(gymnasium.make, f"pybullet_envs_gymnasium:{HOPPER}", disable_env_checker=True)
    theirs = gymnasium.vector.AsyncVectorEnv([make] * count)
    with ExitStack() as held:
        held.callback(theirs.close)
        place, _ = held.enter_context(farm(HOPPER, count))
        ours = held.enter_context(Farmer(place).acq_vector(HOPPER, count))
        return medians({"async": partial(vector, theirs), "farm": partial(vector, ours)}, rounds)


def main() -> None:
    options = parser(__doc__, "farm_speed")
    options.add_argument("--agents", nargs="*", default=[f"zoo:{task}" for task in TASKS])
    options.add_argument("--vectors", type=int, nargs="*", default=[WORKERS, 8])
    options.add_argument("--copies", type=int, default=32, help="envs in each worker")
    options.add_argument("--rounds", type=int, default=5)
    a = options.parse_args()
    results = Results(a.out)
    for agent in map(competitor.load, a.agents):
        agent.policy = Ensemble(agent.policy.members[-1:])
        agent.task = replace(agent.task, args=agent.task.own_args | TASKS[agent.task.id])
        results.once(agent.task.id, against_bare, agent, a.rounds, a.copies)
    for count in a.vectors:
        results.once(f"vector of {count}", against_async, count, a.rounds)


if __name__ == "__main__":
    main()
