"""Real commands and real farms, for the tests to talk to."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

SIMS = Path(__file__).parent / "sims"
FIXTURES = Path(__file__).parent / "fixtures"  # files as each release stored them
COUNTER = f"{SIMS}/toys.py:ToyCounter-v0"
TARGET = f"{SIMS}/toys.py:Target"
NESTED = f"{SIMS}/toys.py:Nested"
LEAKY = f"{SIMS}/toys.py:Leaky"
QUIRKS = f"{SIMS}/quirks.py"
ECHO = f"{QUIRKS}:Echo"
FIGURED = f"{SIMS}/figured.py:Figured"
CLIFF = f"{SIMS}/figured.py:Cliff"
HOPPER = "HopperBulletEnv-v0"

# A learner small enough that a run takes a second.
TINY = {"hidden": 32, "batch_size": 32, "warmup": 100, "validate_episodes": 2, "workers": 1}


def flags(**settings):
    return [word for name, value in settings.items() for word in (f"--{name}", str(value))]


def command(program, *words):
    return [str(Path(sys.executable).with_name(program)), *map(str, words)]


def run(program, *words, **options):
    return subprocess.run(
        command(program, *words), capture_output=True, text=True, timeout=200, **options
    )


def succeeds(program, *words, **options):
    result = run(program, *words, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def fails(program, *words, **options):
    """The message of a command that must fail cleanly."""
    result = run(program, *words, **options)
    assert result.returncode in (1, 2), result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def all_gone(processes):
    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(alive, processes))


@contextmanager
def started(program, *words, **options):
    """A command in its own process group, as a shell starts one."""
    with subprocess.Popen(
        command(program, *words),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serving(*env_ids, capacity=1, port=0, **options):
    """An `envfarm serve` process, with its `address`."""
    hosted = [word for env_id in env_ids for word in ("--env", env_id)]
    settings = flags(capacity=capacity, port=port, **options)
    with started("envfarm", "serve", *hosted, *settings) as process:
        said = ""
        for line in process.stdout:
            said += line
            if match := re.search(r"^Serving .* on (\S+),", line):
                process.address = match[1]
                yield process
                return
        raise AssertionError(f"the farm did not start: {said}")


def training(path, env=TARGET, **settings):
    return started("competitor", "train", env, "--out", path, *flags(**TINY | settings))


def status(path):
    """A run's, or that of one which is still starting."""
    from competitor import Run

    return Run(path).status() if (path / "run.json").exists() else {"steps": 0}


def own_env(folder, reward=1):
    """The id of a user's env in two files. Its reward lies in the second."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "reward.py").write_text(f"REWARD = {reward}  # {'#' * reward}\n")
    (folder / "sim.py").write_text(
        "import gymnasium, reward\n"
        "class Sim:\n"
        "    action_space = gymnasium.spaces.Box(-1, 1, (1,))\n"
        "    def __init__(self, level=0): self.frame = 0\n"
        "    def reset(self): self.frame = 0; return [0.0]\n"
        "    def step(self, action):\n"
        "        self.frame += 1\n"
        "        return [self.frame], reward.REWARD, self.frame == 5, {}\n"
    )
    return f"{folder}/sim.py:Sim"


def curves(run):
    """A run's scalars as TensorBoard reads them: for each tag, (step, value) pairs."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(Path(run) / "tensorboard"), {"scalars": 0}).Reload()
    return {
        tag: [(event.step, event.value) for event in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
    }


class Heard:
    """A callback that keeps what it hears."""

    def __init__(self):
        self.episodes, self.validations = [], []

    def on_episode(self, episode):
        self.episodes.append(episode)

    def on_validation(self, validation):
        self.validations.append(validation)


def blocks(page):
    """Of code, each as its language, the rest of its first line, and its text."""
    return re.findall(r"^```(\w+) ?(.*)\n((?:.*\n)*?)```$", page.read_text(), re.MULTILINE)
