import itertools
import json
import re
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from support import flags, serving, started, wait_until

from competitor.cli.main import main
from competitor.policy.ace import Ensemble, Member
from competitor.policy.normaliser import Normaliser
from competitor.policy.pipeline import Pipeline
from competitor.runs.agent import Agent, Task
from envfarm import Farmer
from envfarm.envs.actions import ActionScale
from envfarm.envs.spaces import layout_of

STAND_INS = Path(__file__).with_name("stand_ins.py")
ENVS = {"walker": f"{STAND_INS}:Walker", "elbow": f"{STAND_INS}:Elbow-v0"}


@pytest.fixture(autouse=True)
def no_account_from_the_shell(monkeypatch, tmp_path):
    """Above all, `evalmc` must never find the host and the login of whoever runs the tests."""
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("no_proxy", "*")
    for name in ("OSIM_TOKEN", "MYOCHALLENGE_TOKEN", "REDISCLI_AUTH", "osim_rl_redis_service_id"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def farm():
    """One for all these tests, since an embedded farm takes a second to start."""
    with serving(*ENVS.values(), capacity=4) as process:
        yield process.address


@pytest.fixture(scope="session")
def on(farm):
    """The options that play a stand-in on that farm."""
    return {name: {"env": env_id, "farm": farm} for name, env_id in ENVS.items()}


@pytest.fixture(scope="session")
def ensemble():
    """Builds an ensemble with random weights, whose members differ in width and in LayerNorm."""

    def build(features, actions, members=3, vote="blend", window=1):
        rng = np.random.default_rng(0)

        def draw(*shape):
            return rng.standard_normal(shape, np.float32)

        def network(sizes, layer_norm):
            weights = {}
            for i, (ins, outs) in enumerate(itertools.pairwise(sizes)):
                weights |= {
                    f"weight{i}": draw(1, ins, outs) / ins**0.5,
                    f"bias{i}": draw(1, 1, outs),
                }
                if layer_norm and i < len(sizes) - 2:
                    weights |= {f"gain{i}": draw(1, 1, outs), f"shift{i}": draw(1, 1, outs)}
            return weights

        def member(i):
            hidden, seen = [8 + 4 * (i == 1)] * 2, features * window
            actor = network([seen, *hidden, actions], layer_norm=i != 2)
            critic = network([seen + actions, *hidden, 1], layer_norm=i != 2) if i != 3 else {}
            return Member(Normaliser(draw(features), 1 + abs(draw(features))), actor, critic, i)

        return Ensemble([member(i) for i in range(members)], vote)

    return build


@pytest.fixture(scope="session")
def new_agent(farm, ensemble, tmp_path_factory):
    """Writes an agent file for a stand-in, in a folder of its own."""

    def write(name, skip=1, window=1, score=None, **form):
        env_id = ENVS[name]
        with Farmer(farm).acq_env(env_id, timeout=10) as env:
            layout = layout_of(env.observation_space, env.example_observation)
            scale = ActionScale(env.action_space.low, env.action_space.high)
        policy = ensemble(layout.size, scale.size, window=window, **form)
        path = tmp_path_factory.mktemp("agent") / "my.agent"
        Agent(Pipeline(skip, layout, window, scale), policy, Task(env_id), score).save(path)
        return path

    return write


@pytest.fixture
def cli(capfd):
    """Runs `competitor` in this process, which saves its start-up. Gives all that it printed."""

    def run(*words, status=0, **options):
        capfd.readouterr()
        code = main([*map(str, words), *flags(**options)])
        printed = "".join(capfd.readouterr())
        assert code == status, printed
        return printed

    return run


@pytest.fixture(scope="session")
def lines():
    return lambda path: [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.fixture(scope="session")
def grading(farm):
    """Runs `competitor rehearse --serve`, by default on the walker with the seeds 4, 5 and 6."""

    @contextmanager
    def serve(scores, **options):
        usual = {"task": ENVS["walker"], "farm": farm, "seed": 4, "episodes": 3, "scores": scores}
        usual |= {} if "redis" in options else {"port": 0}
        given = {name: value for name, value in (usual | options).items() if value is not None}
        with started("competitor", "rehearse", "--serve", *flags(**given)) as process:
            line = process.stdout.readline()
            assert line.startswith("Grading"), line
            process.url, process.scores = re.search(r" on (\S+),", line)[1], scores
            yield process

    return serve


@pytest.fixture(scope="session")
def redis_port(tmp_path_factory):
    """Of a real redis-server, whose password is `open-sesame`."""
    assert shutil.which("redis-server"), "These tests need it: apt install redis-server"
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    folder = tmp_path_factory.mktemp("redis")
    settings = flags(port=port, bind="127.0.0.1", save="", dir=folder, requirepass="open-sesame")
    with subprocess.Popen(["redis-server", *settings], stdout=subprocess.DEVNULL) as server:

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(listening)
            yield port
        finally:
            server.kill()


@pytest.fixture
def web():
    """Starts a loopback server. `answer(request)` gives a status and JSON, or None for silence."""

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.body = self.rfile.read(int(self.headers["Content-Length"]))
                server.posts.append(self)
                if (answered := answer(self)) is None:
                    over.wait(30)
                    return
                self.send_response(answered[0])
                self.end_headers()
                self.wfile.write(json.dumps(answered[1]).encode())

            def log_message(self, *_):
                pass

        server = held.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.posts, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        held.callback(server.shutdown)
        return server

    over = threading.Event()
    with ExitStack() as held:
        yield start
        over.set()
