"""Time a DDPG update on one core and on two, against what its matrix products alone would take.

Where there is a GPU, the update is timed on that too.

python scripts/bench_update.py [--inputs N] [--actions N] [SETTING=VALUE ...]
"""

import argparse
import dataclasses
import time
import tomllib
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch

from competitor.learners.ddpg import ALGORITHMS, DDPGSettings
from competitor.learners.ddpg.update import DDPG
from competitor.memory.batches import Batches

UPDATES = 8  # in one call, as in training on a CPU


def seconds(
    work: Callable[[], object], repeats: int, clock: Callable[[], float] = time.thread_time
) -> float:
    """The median CPU time, which other processes disturb less than they do the wall clock."""
    work()
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return float(np.median(times))


def matrix_rate() -> float:
    """FLOP/s of torch's float32 product, at the square size that suits it best."""

    def rate(n: int) -> float:
        a, b, c = torch.randn(3, n, n)
        return 20 * 2 * n**3 / seconds(lambda: [torch.mm(a, b, out=c) for _ in range(20)], 9)

    return max(rate(n) for n in (128, 256, 512))


def update_flops(s: DDPGSettings, inputs: int, actions: int) -> float:
    """The products that an update cannot do without, with the actor's spread over its delay."""
    wide, outputs = s.critic_hidden or s.hidden, actions * (2 if s.deviation else 1)
    actor = [a * b for a, b in pairwise([inputs, *[s.hidden] * s.layers, outputs])]
    critic = [a * b for a, b in pairwise([inputs + actions, *[wide] * s.layers, s.quantiles])]

    def train(layers: list[int]) -> int:  # forward, slopes of weights, slopes of hidden inputs
        return 2 * sum(layers) + sum(layers[1:])

    targets = sum(actor) + s.critics * sum(critic) * (1 + s.batch_norm)
    judge = s.critics * (sum(critic) + sum(critic[1:]) + wide * actions)
    products = targets + s.critics * train(critic) + (train(actor) + judge) / s.actor_delay
    return 2 * s.batch_size * products


def time_update(
    settings: DDPGSettings, inputs: int, actions: int, device: str, threads: int
) -> tuple[str, float]:
    rng = np.random.default_rng(0)
    size = UPDATES, settings.batch_size
    batches = Batches(
        rng.standard_normal((*size, inputs), np.float32),
        rng.uniform(-1, 1, (*size, actions)).astype(np.float32),
        rng.standard_normal(size, np.float32),
        rng.standard_normal((*size, inputs), np.float32),
        np.full(size, settings.discount, np.float32),
    )
    learner = DDPG(settings, inputs, actions, 0, device)
    learner.threads = threads
    clock = time.thread_time if (device, threads) == ("cpu", 1) else time.perf_counter
    return learner.path, seconds(lambda: learner.learn(batches, rng), 41, clock) / UPDATES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--inputs", type=int, default=22, help="default: Walker2D's")
    parser.add_argument("--actions", type=int, default=6, help="default: Walker2D's")
    parser.add_argument("--algo", choices=ALGORITHMS, default="ddpg")
    parser.add_argument("settings", nargs="*", metavar="SETTING=VALUE", help="as in a TOML file")
    args = parser.parse_args()
    given = tomllib.loads("\n".join(args.settings))
    settings = DDPGSettings.pick({**ALGORITHMS[args.algo].defaults, **given})

    torch.set_num_threads(1)
    rate, flops = matrix_rate(), update_flops(settings, args.inputs, args.actions)
    floor = flops / rate
    print(f"{floor * 1e3:7.2f} ms         {flops / 1e6:.0f} MFLOP at {rate / 1e9:.0f} GFLOP/s")
    ways = [(True, "cpu", 1), (True, "cpu", 2), (False, "cpu", 1)]
    for fused, device, threads in ways + [(False, "cuda", 1)] * torch.cuda.is_available():
        chosen = dataclasses.replace(settings, fused=fused)
        path, cost = time_update(chosen, args.inputs, args.actions, device, threads)
        print(f"{cost * 1e3:7.2f} ms {cost / floor:6.2f}x {path}" + ", two threads" * (threads > 1))


if __name__ == "__main__":
    main()
