"""Check what the defaults reach on small tasks that they were not tuned on."""

import measuring

SEED, MOST_STEPS = 21, 50_000

# The threshold that each task is registered with. Pendulum has none.
GOALS = {
    "Pendulum-v1": -200,
    "InvertedPendulumBulletEnv-v0": 950,
    "InvertedDoublePendulumBulletEnv-v0": 9100,
    "InvertedPendulumSwingupBulletEnv-v0": 800,
    "ReacherBulletEnv-v0": 18,
    "MountainCarContinuous-v0": 90,
}


def main() -> None:
    parser = measuring.parser(__doc__, "scores")
    parser.add_argument("--tasks", nargs="+", choices=GOALS, default=GOALS, metavar="ID")
    options = parser.parse_args()
    results = measuring.Results(options.out)
    for task in options.tasks:
        goal = task, options.out / task, GOALS[task], MOST_STEPS
        got = results.once(task, measuring.race, *goal, "--seed", SEED)
        print(
            f"{task}: {got['unseen']:.0f} on unseen episodes by {got['steps']:,} frames, "
            f"which {'meets' if got['reached'] else 'misses'} {GOALS[task]}"
        )


if __name__ == "__main__":
    main()
