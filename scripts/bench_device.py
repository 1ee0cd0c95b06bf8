"""Time to 4,800 on Humanoid-v5 with the learner on a GPU, against the C kernel on the same machine.

Run nothing else meanwhile. It needs the extra `mujoco`, and resumes if stopped.
"""

from typing import Any

import measuring
from bench_soon import GOALS, MOST_STEPS, SEEDS

TASK = "Humanoid-v5"


def main() -> None:
    parser = measuring.parser(__doc__, "device")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--workers", type=int, default=8)
    options = parser.parse_args()
    results = measuring.Results(options.out)

    def race(device: str, seed: int) -> dict[str, Any]:
        flags = "--seed", seed, "--device", device, "--workers", options.workers
        run = options.out / f"{device}-{seed}"
        return measuring.race(TASK, run, GOALS[TASK].score, MOST_STEPS, *flags)

    gpu, cpu = (
        measuring.median_seconds(
            [results.once(f"{device}/{seed}", race, device, seed) for seed in options.seeds]
        )
        for device in ("cuda", "cpu")
    )
    print(f"{gpu:.0f} s on the GPU against {cpu:.0f} s: {cpu / gpu:.1f} times sooner")


if __name__ == "__main__":
    main()
