import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecMonitor
from support import TARGET, serving

from competitor.sb3 import FarmVecEnv
from envfarm import Farmer


def test_stable_baselines3_learns_on_farm_envs():
    import torch

    torch.set_num_threads(1)
    with serving(TARGET, capacity=2) as farm:
        envs = VecMonitor(FarmVecEnv(Farmer(farm.address), TARGET, 2))
        model = PPO("MlpPolicy", envs, n_steps=128, n_epochs=4, gamma=0, learning_rate=3e-3, seed=0)
        before = evaluate_policy(model, envs, 20)[0]
        after = evaluate_policy(model.learn(3000), envs, 20)[0]
        envs.reset()
        *_, dones, infos = [envs.step(np.zeros((2, 1), np.float32)) for _ in range(10)][-1]
        envs.close()
    assert before < -2 < -1.5 < after  # doing nothing scores -2.5, and perfect play 0
    assert dones.all()
    assert infos[0]["TimeLimit.truncated"]
    assert infos[0]["terminal_observation"].shape == (1,)
