"""Check what the defaults reach: TD3's published means, and tasks that they were not tuned on."""

import measuring

from competitor.tasks.presets import preset

SEED = 21

# For each task, the score and the most simulator frames
GOALS = {
    # TD3 at a million steps, mean of three runs, from the Stable-Baselines3 docs
    "HopperBulletEnv-v0": (2429, 1_000_000),
    "Walker2DBulletEnv-v0": (2063, 1_000_000),
    "HalfCheetahBulletEnv-v0": (2774, 1_000_000),
    "AntBulletEnv-v0": (3305, 1_000_000),
    # The threshold that the task is registered with. Pendulum has none.
    "Pendulum-v1": (-200, 50_000),
    "InvertedPendulumBulletEnv-v0": (950, 50_000),
    "InvertedDoublePendulumBulletEnv-v0": (9100, 50_000),
    "InvertedPendulumSwingupBulletEnv-v0": (800, 50_000),
    "ReacherBulletEnv-v0": (18, 50_000),
    "MountainCarContinuous-v0": (90, 50_000),
}


def main() -> None:
    parser = measuring.parser(__doc__, "scores")
    parser.add_argument("--tasks", nargs="+", choices=GOALS, default=GOALS, metavar="ID")
    options = parser.parse_args()
    results = measuring.Results(options.out)
    for task in options.tasks:
        (score, frames), skip = GOALS[task], preset(task).get("action_repeat", 1)
        goal = task, options.out / task, score, frames // skip
        got = results.once(task, measuring.race, *goal, "--seed", SEED)
        print(
            f"{task}: {got['unseen']:.0f} on unseen episodes by {got['steps'] * skip:,} frames, "
            f"which {'meets' if got['reached'] else 'misses'} {score}"
        )


if __name__ == "__main__":
    main()
