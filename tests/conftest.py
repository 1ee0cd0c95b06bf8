import shutil
import signal

import pytest
from hypothesis import settings
from support import COUNTER, ECHO, FIGURED, QUIRKS, TARGET, TINY, serving

import competitor

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

for number in (signal.SIGHUP, signal.SIGINT):  # nohup and `&` ignore them, which commands inherit
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


# Files whose tests train for long, or start many commands. All others are marked `quick`.
SLOW = """algorithms assembly checkpoints checks choices commands demonstrations docs farm farms
folder inheritance launch methods osim osim_farm recording report resume sb3 seeds self_play sweep
takeover tracker train twin values zoo"""


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem.removeprefix("test_") not in SLOW.split():
            item.add_marker("quick")
    # The pages take longest. Left to the end, they would keep one worker busy and the rest idle.
    items.sort(key=lambda item: item.path.name != "test_docs.py")


@pytest.fixture(autouse=True)
def signal_handlers_restored():
    """A command that serves sets handlers for the rest of its process, which here is ours."""
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.fixture(autouse=True)
def no_key_from_the_shell(monkeypatch):
    monkeypatch.delenv("ENVFARM_KEY_FILE", raising=False)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A finished run, to be read only. Its actions are Box([-2, 0], [2, 10]), its window 2."""
    return competitor.train(
        TARGET,
        tmp_path_factory.mktemp("trained") / "run",
        env_args={"low": [-2, 0], "high": [2, 10]},
        steps=2000,
        window_length=2,
        validate_interval=400,
        ace=3,
        discount=0.5,
        reproducible=True,
        **TINY,
    )


@pytest.fixture
def copy(trained, tmp_path):
    """The folder of that run, to be changed."""
    return shutil.copytree(trained.path, tmp_path / "copy")


@pytest.fixture(scope="session")
def toy_farm():
    """The address of a farm that many tests share, which saves each the start of its own."""
    with serving(TARGET, COUNTER, ECHO, FIGURED, f"{QUIRKS}:Match", capacity=4) as process:
        yield process.address


@pytest.fixture
def train(toy_farm, tmp_path):
    """Trains a tiny learner on that farm."""

    def train(env=TARGET, name="run", **settings):
        return competitor.train(env, tmp_path / name, farm=toy_farm, **TINY | settings)

    return train
