"""What other libraries call our settings."""

from competitor.errors import SettingsError

_OURS = {
    "--discount": "gamma discount_factor",
    "--actor-lr and --critic-lr": "learning_rate lr policy_lr q_lr",
    "--steps": "total_timesteps timesteps n_timesteps total_steps max_timesteps",
    "--warmup": "learning_starts start_timesteps start_steps",
    "--memory-size": "buffer_size replay_size replay_buffer_size",
    "--updates-per-step": "train_freq train_frequency gradient_steps utd replay_ratio",
    "--workers": "n_envs num_envs num_workers",
    "--hidden and --layers": "net_arch hidden_size hidden_dim policy_kwargs",
    "--action-repeat": "frame_skip frameskip",
    "--window-length": "frame_stack",
    "--noise": "action_noise exploration_noise expl_noise",
    "--target-noise": "policy_noise target_policy_noise",
    "--actor-delay": "policy_delay policy_frequency policy_freq",
    "--target-interval": "target_update_interval target_network_frequency",
    "--epsilon-steps": "exploration_fraction",
    "--epsilon-end": "exploration_final_eps",
    "--entropy-bonus": "ent_coef",
    "--gradient-clip": "max_grad_norm",
    "--validate-interval": "eval_freq",
    "--validate-episodes": "eval_episodes n_eval_episodes",
    "--env-arg": "env_kwargs",
    "--wrapper": "env_wrapper",
    "--out": "log_dir logdir log_folder tensorboard_log",
}


def our_name(name: str) -> str | None:
    """The flags that stand for a setting or a flag of theirs."""
    name = name.lstrip("-").replace("-", "_").lower()
    return next((ours for ours, theirs in _OURS.items() if name in theirs.split()), None)


def refuse_borrowed(name: str) -> None:
    if ours := our_name(name):
        raise SettingsError(f"There is no setting {name!r}. Here that is {ours}.")
