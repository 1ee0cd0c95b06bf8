"""Stable-Baselines3 and SBX with the RL Zoo's settings for the PyBullet walkers.

Each measurement has a process of its own, and prints one line of JSON last:

python scripts/peers.py time sb3|sbx TD3|SAC|TQC ID
python scripts/peers.py race sb3|sbx TD3|SAC|TQC ID SCORE MOST_STEPS
"""

import json
import sys
import time
from typing import Any

import gymnasium
import numpy as np
import pybullet_envs_gymnasium  # noqa: F401

try:
    import sb3_contrib
    import stable_baselines3
    from sb3_contrib.common.wrappers import TimeFeatureWrapper
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.noise import NormalActionNoise
except ImportError:
    sys.exit("The peers are not installed. Install them: scripts/setup.sh bench")

RANDOM_STEPS = 10_000
BLOCK = 64  # SAC and TQC make this many updates after as many steps
TIMED_BLOCKS = 5


def make_env(task: str) -> gymnasium.Env[Any, Any]:
    return TimeFeatureWrapper(gymnasium.make(task))


def build(library: str, algorithm: str, task: str, random_steps: int) -> Any:
    env = make_env(task)
    network: dict[str, Any] = {"net_arch": [400, 300]}
    settings = {"gamma": 0.98, "batch_size": 256, "learning_starts": random_steps, "seed": 0}
    if algorithm == "TD3":
        zeros = np.zeros(env.action_space.shape)
        noise = NormalActionNoise(zeros, zeros + 0.1)
        settings |= {"learning_rate": 7e-4, "buffer_size": 200_000, "action_noise": noise}
    else:
        settings |= {"learning_rate": 7.3e-4, "buffer_size": 300_000, "tau": 0.02, "use_sde": True}
        settings |= {"train_freq": BLOCK, "gradient_steps": BLOCK}
        network["log_std_init"] = -3
    if algorithm == "TQC" and task.startswith("Hopper"):
        settings["top_quantiles_to_drop_per_net"] = 5
    if library == "sbx":
        import sbx as module
    else:
        module = sb3_contrib if algorithm == "TQC" else stable_baselines3
    return getattr(module, algorithm)(
        "MlpPolicy", env, policy_kwargs=network, device="cpu", **settings
    )


def learn(model: Any, steps: int) -> float:
    start = time.monotonic()
    model.learn(steps, reset_num_timesteps=False)
    return time.monotonic() - start


def step_costs(library: str, algorithm: str, task: str) -> dict[str, float]:
    """Seconds for a random step, and the median for a step with its update, once compiled."""
    model = build(library, algorithm, task, 5 * BLOCK)
    learn(model, BLOCK)
    random_step = learn(model, 3 * BLOCK) / (3 * BLOCK)
    learn(model, 2 * BLOCK)
    blocks = [learn(model, BLOCK) for _ in range(TIMED_BLOCKS)]
    return {"random_step": random_step, "step": float(np.median(blocks)) / BLOCK}


def race(library: str, algorithm: str, task: str, score: float, most_steps: int) -> dict[str, Any]:
    """A real run, with the Zoo's ten episodes every 10,000 steps. Those are not on its clock."""
    model, env = build(library, algorithm, task, RANDOM_STEPS), make_env(task)
    seconds, curve = 0.0, []
    for due in range(10_000, most_steps + 1, 10_000):
        if algorithm != "TD3" and task.startswith(("Hopper", "Walker2D")):
            # For these the Zoo's rate falls to zero over a million steps.
            model.lr_schedule = lambda _: 7.3e-4 * (1 - model.num_timesteps / 1e6)
        seconds += learn(model, due - model.num_timesteps)
        mean = float(evaluate_policy(model, env, 10, warn=False)[0])
        curve.append({"steps": model.num_timesteps, "seconds": seconds, "score": mean})
        print(curve[-1], file=sys.stderr, flush=True)
        if mean >= score:
            break
    return {"reached": mean >= score, **curve[-1], "curve": curve}


if __name__ == "__main__":
    job, library, algorithm, task, *goal = sys.argv[1:]
    measure: Any = race if job == "race" else step_costs
    print("\n" + json.dumps(measure(library, algorithm, task, *map(int, goal))), flush=True)
