"""MyoChallenge's elbow: the time until 90% of 100 unseen episodes end solved, beside SB3's.

Run it with `.venv/myo/bin/python`, which scripts/check_myo.sh makes. Every agent is scored with its
actions clipped to [0, 1], as the grader does, and only training is on the clock.
"""

import shutil
import time
from pathlib import Path
from typing import Any

import gymnasium
import myosuite  # noqa: F401
import numpy as np
import stable_baselines3
from measuring import Results, parser, train_afresh

import submissions
from submissions.defaults import UNSEEN_SEED

ELBOW = "myoElbowPose1D6MRandom-v0"
GOAL, EPISODES = 0.9, 100
BUDGETS = (4000, 6000, 8000, 12_000, 16_000, 24_000, 32_000, 48_000)  # of steps
PEER_STRIDE = {"SAC": 1000, "PPO": 4096}


def ours(folder: Path, seed: int) -> dict[str, Any]:
    """Each budget is a run of its own, so the time is that of one `competitor train`."""
    tried = {}
    for steps in BUDGETS:
        seconds = train_afresh(ELBOW, folder / "run", "--steps", steps, "--seed", seed)
        shutil.rmtree(folder / "export", ignore_errors=True)
        submissions.export(folder / "run", folder / "export", format="onnx")
        tried[steps] = solved = submissions.rehearse(folder / "export", episodes=EPISODES)["solved"]
        if solved >= GOAL:
            break
    return {"seconds": seconds, "steps": steps, "solved": solved, "tried": tried}


def _env() -> gymnasium.Env[Any, Any]:
    """Actions from -1 to 1 cover the grader's range."""
    env = gymnasium.make(ELBOW)
    return gymnasium.wrappers.TransformAction(env, lambda a: (a + 1) / 2, env.action_space)


def _solved(model: Any, env: gymnasium.Env[Any, Any]) -> float:
    """It stops once the goal is out of reach."""
    ends = []
    for seed in range(UNSEEN_SEED, UNSEEN_SEED + EPISODES):
        observation, over = env.reset(seed=seed)[0], False
        while not over:
            action = model.predict(observation, deterministic=True)[0]
            observation, _, *flags, info = env.step(action)
            over = any(flags)
        ends.append(bool(info["solved"]))
        if ends.count(False) > round(EPISODES * (1 - GOAL)):
            break
    return float(np.mean(ends))


def peer(algorithm: str, seed: int, most_seconds: float) -> dict[str, Any]:
    """With the library's defaults."""
    model = getattr(stable_baselines3, algorithm)("MlpPolicy", _env(), seed=seed, device="cpu")
    env, seconds, solved = _env(), 0.0, 0.0
    while solved < GOAL and seconds < most_seconds:
        began = time.monotonic()
        model.learn(PEER_STRIDE[algorithm], reset_num_timesteps=False)
        seconds += time.monotonic() - began
        solved = _solved(model, env)
    return {"seconds": seconds, "steps": model.num_timesteps, "solved": solved}


def main() -> None:
    options = parser(__doc__, "elbow")
    options.add_argument("--seeds", type=int, default=3)
    options.add_argument("--peers", nargs="*", default=["SAC"], choices=PEER_STRIDE)
    options.add_argument("--most-seconds", type=float, default=300, help="for each peer's run")
    a = options.parse_args()
    results = Results(a.out)
    for seed in range(a.seeds):
        results.once(f"ours {seed}", ours, a.out / str(seed), seed)
        for algorithm in a.peers:
            results.once(f"{algorithm} {seed}", peer, algorithm, seed, a.most_seconds)


if __name__ == "__main__":
    main()
