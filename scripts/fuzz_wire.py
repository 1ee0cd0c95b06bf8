"""Feeds mutated messages to the decoder. It may read or refuse each, and do nothing else."""

import argparse
import itertools
import random
from collections import Counter
from collections.abc import Iterator

import numpy as np

from envfarm.net import wire

SEEDS = [
    wire.encode(value)
    for value in (
        {"action": np.ones((2, 3), np.float32), "frames": 4},
        [np.float64(1), np.bool_(True), np.str_("text"), np.array([b"ab"]), 2**80, (1, (2,))],
        {"a": {"b": [None, 1.5, b"\0", "é"]}, 3: np.zeros((0, 4), ">i2"), (1, 2): np.array("x")},
    )
]


def mutations(seeds: list[bytes], seed: int) -> Iterator[bytes]:
    rng = random.Random(seed)
    while True:
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            place, other = rng.randrange(len(data) + 1), rng.choice(seeds)
            start = rng.randrange(len(other))
            edits = (rng.randbytes(1), b"\xff" * 4, b"\0", b"", other[start : start + 12])
            edit = rng.choice(edits)
            data[place : place + rng.choice((len(edit), len(edit), 0, 1))] = edit
        yield bytes(data)


def fuzz(count: int, seed: int) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    for data in itertools.islice(mutations(SEEDS, seed), count):
        try:
            wire.decode(data)
            outcomes["read"] += 1
        except wire.WireError:
            outcomes["refused"] += 1
        except BaseException as error:
            error.add_note(f"The message was {data!r}")
            raise
    return outcomes


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--count", type=int, default=2_000_000)
    options.add_argument("--seed", type=int, default=0)
    print(dict(fuzz(**vars(options.parse_args()))))
