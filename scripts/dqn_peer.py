"""Stable-Baselines3's DQN with the RL Zoo's settings. It prints one line of JSON last.

python scripts/dqn_peer.py cartpole SEED
python scripts/dqn_peer.py pong STEPS
"""

import json
import sys
import time
from typing import Any

STARTED = time.monotonic()

import gymnasium  # noqa: E402
from stable_baselines3 import DQN  # noqa: E402
from stable_baselines3.common.callbacks import BaseCallback  # noqa: E402
from stable_baselines3.common.env_util import make_atari_env  # noqa: E402
from stable_baselines3.common.evaluation import evaluate_policy  # noqa: E402
from stable_baselines3.common.vec_env import VecFrameStack  # noqa: E402

CARTPOLE = {
    "learning_rate": 2.3e-3,
    "batch_size": 64,
    "buffer_size": 100_000,
    "learning_starts": 1000,
    "gamma": 0.99,
    "target_update_interval": 10,
    "train_freq": 256,
    "gradient_steps": 128,
    "exploration_fraction": 0.16,
    "exploration_final_eps": 0.04,
    "policy_kwargs": {"net_arch": [256, 256]},
}
ATARI = {
    "learning_rate": 1e-4,
    "batch_size": 32,
    "buffer_size": 100_000,
    "target_update_interval": 1000,
    "train_freq": 4,
    "exploration_initial_eps": 0.01,
    "exploration_final_eps": 0.01,
}


class Finish(BaseCallback):
    """Every 2,048 steps, off the clock: five episodes, and if they reach 475, twenty more."""

    reached, paused = False, 0.0

    def _on_step(self) -> bool:
        if self.num_timesteps % 2048 == 0:
            began, env = time.monotonic(), gymnasium.make("CartPole-v1")
            means = (evaluate_policy(self.model, env, n, warn=False)[0] for n in (5, 20))
            self.reached = all(mean >= 475 for mean in means)
            self.paused += time.monotonic() - began
        return not self.reached


def cartpole(seed: int) -> dict[str, Any]:
    model = DQN("MlpPolicy", "CartPole-v1", seed=seed, device="cpu", **CARTPOLE)
    model.learn(50_000, finish := Finish())
    seconds = time.monotonic() - STARTED - finish.paused
    return {"reached": finish.reached, "seconds": seconds, "steps": model.num_timesteps}


def pong(steps: int) -> float:
    """Emulator frames a second, once it learns and has stopped exploring."""
    env = VecFrameStack(make_atari_env("ale_py:PongNoFrameskip-v4", seed=0), 4)
    model = DQN("CnnPolicy", env, learning_starts=200, device="cpu", **ATARI).learn(300)
    began = time.monotonic()
    model.learn(steps, reset_num_timesteps=False)
    return 4 * steps / (time.monotonic() - began)


if __name__ == "__main__":
    print("\n" + json.dumps({"cartpole": cartpole, "pong": pong}[sys.argv[1]](int(sys.argv[2]))))
