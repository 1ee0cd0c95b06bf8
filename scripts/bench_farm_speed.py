"""Speed on Hopper with two workers, side by side with bare processes and `AsyncVectorEnv`.

Rollouts and the bare simulators play the same episodes. Each figure is a median of turns taken
in rotation, in simulator frames a second.
"""

import asyncio
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from measuring import Results, env_id, farm, parser, train_afresh

import competitor
from competitor.policy.ace import Ensemble, Member
from competitor.rollout.messages import Job, Setup, Start
from competitor.training.collection import CHUNK_STEPS
from competitor.workers.crew import Crew
from competitor.workers.leases import Leases
from envfarm import Farmer
from envfarm.envs import catalogue
from envfarm.net import address

HOPPER = env_id("Hopper")
WORKERS = 2
DELAY = 0.02  # seconds, each way
SECONDS = 3.0  # of one turn
Turn = Callable[[], float]

spawn = multiprocessing.get_context("spawn")


def _replay(agent: competitor.Agent, pipe: Any) -> None:
    """A bare simulator: it records one episode's actions, and then only steps through them."""
    env = catalogue.make(HOPPER, {})[0].env
    observation, actions, over = env.reset(seed=0)[0], [], False
    while not over and len(actions) < 1000:
        actions.append(agent.act(observation))
        observation, _, over, _, _ = env.step(actions[-1])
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


def rollouts(agent: competitor.Agent, place: str) -> float:
    """As in training, with the actor sent anew after each chunk's worth of steps."""
    old = agent.policy.members[-1]
    with Leases(agent.task, place, None, WORKERS) as leases:
        envs = leases.take()
        with Crew(envs, WORKERS, leases, Setup(agent.pipeline)) as crew:
            policies, fresh, frames, began = {}, {}, 0, time.monotonic() + 0.5
            while time.monotonic() < began + SECONDS:
                for lane in [*crew.free, *crew.openings()]:
                    if fresh.get(lane, 0) <= 0:
                        policies[lane] = Ensemble([Member(old.normaliser, old.actor)])
                        fresh[lane] = CHUNK_STEPS
                    crew.submit(lane, Job(policies[lane], Start(0), CHUNK_STEPS, carry_on=True))
                for done in crew.finished(0.1):
                    steps = len(done.chunks[0].rewards)
                    fresh[done.lane] -= steps
                    frames += steps * agent.pipeline.skip * (time.monotonic() > began)
            speed = frames / (time.monotonic() - began)
    time.sleep(0.5)  # for the farm to take the slots back
    return speed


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


def medians(turns: dict[str, Turn], rounds: int) -> dict[str, float]:
    speeds = [{name: turn() for name, turn in turns.items()} for _ in range(rounds)]
    return {name: round(statistics.median(speed[name] for speed in speeds)) for name in turns}


def against_bare(agent: competitor.Agent, rounds: int) -> dict[str, float]:
    with farm(HOPPER, WORKERS) as (near, _), delayed(near) as far:
        turns = {
            "rollouts": partial(rollouts, agent, near),
            "delayed": partial(rollouts, agent, far),
        }
        return medians({"bare": bare(agent), **turns}, rounds)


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
    options.add_argument("--agent", help="a Hopper's run or agent file (default: train one)")
    options.add_argument("--rounds", type=int, default=5)
    options.add_argument("--parts", nargs="+", default=["rollouts", "vector"])
    a = options.parse_args()
    results = Results(a.out)
    if "rollouts" in a.parts:
        if not a.agent:
            results.once("trained", train_afresh, HOPPER, a.out / "run", "--target-reward", 2000)
        agent = competitor.load(a.agent or a.out / "run")
        agent.policy = Ensemble(agent.policy.members[-1:])
        results.once("rollouts", against_bare, agent, a.rounds)
    for count in (WORKERS, 8) if "vector" in a.parts else ():
        results.once(f"vector of {count}", against_async, count, a.rounds)


if __name__ == "__main__":
    main()
