import json
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import msgpack
import pytest
import redis
import requests
from support import wait_until

import competitor
from submissions import GraderError, submit

# osim-rl's clients predate today's setuptools and msgpack. This mends those two calls and no more.
OSIM = """
import importlib.metadata as metadata, json, sys, types
import msgpack, msgpack_numpy
import competitor
sys.modules["pkg_resources"] = types.SimpleNamespace(get_distribution=metadata.distribution)
agent, address = competitor.load(sys.argv[1]), sys.argv[2]
if address.startswith("http"):
    from osim.http.client import Client
    client = Client(address)
    observation = client.env_create("red-secret")
else:
    from osim.redis.client import Client
    msgpack.unpackb = lambda data, encoding, **options: msgpack_numpy.unpackb(data, **options)
    client = Client(remote_port=int(address), remote_password="open-sesame")
    observation = client.env_create()
while observation:
    agent.reset()
    done = False
    while not done:
        observation["muscles"] = {7: observation["muscles"]["7"]}
        observation, reward, done, info = client.env_step(agent.act(observation).tolist())
    observation = client.env_reset()
print(json.dumps(client.submit()))
"""


def osim_client(*words):
    command = [sys.executable, "-c", OSIM, *map(str, words)]
    return subprocess.check_output(command, text=True, timeout=100)


@pytest.fixture(scope="module")
def walker(new_agent):
    return new_agent("walker", skip=2, window=2)


@pytest.fixture(scope="module")
def evaluated(walker, on):
    return competitor.evaluate(walker, seed=4, episodes=3, workers=1, **on["walker"])


@pytest.fixture(scope="module")
def tokens(tmp_path_factory):
    (file := tmp_path_factory.mktemp("tokens") / "teams.csv").write_text(
        "red,red-secret\nblue,blue-secret\n"
    )
    return file


@pytest.fixture(scope="module")
def grader(grading, tokens):
    with grading(tokens.with_name("scores.jsonl"), tokens=tokens) as process:
        yield process


@pytest.fixture(scope="module")
def redis_grader(grading, redis_port, tmp_path_factory):
    url = f"redis://:open-sesame@127.0.0.1:{redis_port}"
    with grading(tmp_path_factory.mktemp("redis") / "scores.jsonl", redis=url) as process:
        yield process


class Attempt:
    def __init__(self, grader, token="blue-secret"):
        self.opened = requests.post(f"{grader.url}/v1/envs/", json={"token": token}, timeout=30)
        self.url = f"{grader.url}/v1/envs/{self.opened.json().get('instance_id')}"

    def __call__(self, route, **request):
        response = requests.post(f"{self.url}/{route}/", data=json.dumps(request), timeout=30)
        return response.status_code, response.json()


def test_osim_rls_own_http_client_completes_an_evaluation(grader, walker, evaluated, lines):
    assert f"this submission: {evaluated['mean']:f}" in osim_client(walker, grader.url)
    last = lines(grader.scores)[-1]
    assert (last["team"], last["end"], last["falls"]) == ("red", "scored", 1)
    assert last["returns"] == pytest.approx(evaluated["returns"], abs=1e-12)


def test_our_http_clients_score_equals_evaluate_on_the_same_seeds(
    cli, grader, walker, evaluated, lines, monkeypatch
):
    monkeypatch.setenv("OSIM_TOKEN", "blue-secret")
    said = cli("submit", walker, to=grader.url)
    assert "Episode 2: return" in said
    record = lines(f"{walker}.submissions.jsonl")[-1]
    assert record["score"] == pytest.approx(evaluated["mean"], abs=1e-12)
    transcript = walker.parent / record["folder"] / "transcript.jsonl"
    assert sum(line["call"] == "step" for line in lines(transcript)) == sum(evaluated["lengths"])
    assert "blue-secret" not in said + transcript.read_text() + grader.scores.read_text()
    standings = requests.get(f"{grader.url}/v1/scores/", timeout=30).json()["standings"]
    assert {row["team"]: row["best"] for row in standings}["blue"] == record["score"]


def test_both_clients_score_the_same_through_a_real_redis_server(
    redis_grader, redis_port, walker, evaluated, lines
):
    theirs = json.loads(osim_client(walker, redis_port))
    ours = submit(walker, f"redis://:open-sesame@127.0.0.1:{redis_port}")
    assert theirs["mean_reward"] == ours["score"] == pytest.approx(evaluated["mean"], abs=1e-12)
    assert ours["to"] == redis_grader.url == f"redis://127.0.0.1:{redis_port}"
    assert [line["score"] for line in lines(redis_grader.scores)[-2:]] == [ours["score"]] * 2


def test_nonsense_on_the_redis_queue_neither_stops_the_grader_nor_writes_elsewhere(
    redis_grader, redis_port, walker, monkeypatch
):
    with pytest.raises(GraderError, match="REDISCLI_AUTH"):
        submit(walker, redis_grader.url)
    with redis.Redis("127.0.0.1", redis_port, password="open-sesame") as server:
        queue = "osim-rl::osim_rl_redis_service_id::"
        astray = msgpack.packb({"type": "OSIM_RL.PING", "response_channel": "elsewhere"})
        unknown = msgpack.packb({"type": [], "response_channel": f"{queue}response::1"})
        server.lpush(f"{queue}commands", b"\xc1", b"\x91" * 5000, astray, unknown)
        _, reply = server.blpop(f"{queue}response::1", 30)
        assert msgpack.unpackb(reply)["type"] == "OSIM_RL.ERROR"
        assert not server.exists("elsewhere")
    monkeypatch.setenv("REDISCLI_AUTH", "open-sesame")
    assert submit(walker, redis_grader.url)["status"] == "sent"


def test_a_redis_grader_with_tokens_asks_for_one(
    grading, redis_port, tokens, walker, lines, tmp_path, monkeypatch
):
    url = f"redis://:open-sesame@127.0.0.1:{redis_port}/1?service=class"
    with grading(tmp_path / "scores", redis=url, tokens=tokens):
        with pytest.raises(GraderError, match=r"No team has this token.*OSIM_TOKEN"):
            submit(walker, url)
        monkeypatch.setenv("OSIM_TOKEN", "red-secret")
        submit(walker, url)
    assert [line["team"] for line in lines(tmp_path / "scores")[1:]] == ["red"]


@pytest.mark.parametrize("token", ["wrong", "", None, ["red-secret"]])
def test_a_wrong_token_opens_nothing(grader, token):
    assert Attempt(grader, token).opened.status_code == 401


def test_a_misfit_or_a_dry_run_spends_no_attempt(cli, grader, walker, new_agent, monkeypatch):
    monkeypatch.setenv("OSIM_TOKEN", "red-secret")
    before = grader.scores.read_text()
    misfit = new_agent("elbow")
    assert "does not fit" in cli("submit", misfit, to=grader.url, status=1)
    assert "nothing was submitted" in cli("submit", walker, "--dry-run", to=grader.url)
    assert [file.name for file in misfit.parent.iterdir()] == [misfit.name]
    Attempt(grader, "red-secret")("close")  # which would first have ended any attempt of theirs
    assert len(grader.scores.read_text().removeprefix(before).splitlines()) == 1 + (not before)


def test_calls_out_of_turn_and_bad_actions_are_refused_and_the_attempt_goes_on(grader):
    attempt = Attempt(grader)
    assert attempt("step", action=[0, 0])[0] == 409
    assert attempt("reset") == attempt("reset")
    for action in ([0], [0, "1"], [[0], [0, 1]], None, [0, float("nan")], [0, 10**400], {"a": 1}):
        assert attempt("step", action=action)[0] == 400
    assert attempt("step", action=[-5, 1e300])[0] == 200  # clipped, or the walker would raise
    assert "not over" in attempt("reset")[1]["message"]
    assert "0 of 3" in attempt("monitor/close")[1]["message"]
    newer = Attempt(grader)
    assert "abandoned" in attempt("step", action=[0, 0])[1]["message"]
    assert newer("close") == (200, {})


@pytest.mark.parametrize(
    ("rest", "status"),
    [
        (b"Content-Length: 99999999999\r\n\r\n", b"413"),
        (b"Content-Length: -1\r\n\r\n", b"411"),
        (b"Content-Length: 100000\r\n\r\n" + b"[" * 100_000, b"400"),
        (b"Content-Length: 2\r\n\r\n\xff{", b"400"),
    ],
    ids=["huge", "negative", "nested", "not text"],
)
def test_a_request_past_the_limits_is_refused_at_once(grader, rest, status):
    with socket.create_connection(("127.0.0.1", urlsplit(grader.url).port), 10) as client:
        client.sendall(b"POST /v1/envs/ HTTP/1.1\r\n" + rest)
        assert client.recv(100).split()[1] == status


def test_rations_scores_and_secret_seeds_outlast_a_restart(
    cli, grading, tokens, walker, on, lines, tmp_path, monkeypatch
):
    monkeypatch.setenv("OSIM_TOKEN", "red-secret")
    scores, options = tmp_path / "scores", {"tokens": tokens, "attempts": 2, "seed": None}
    task = {"task": on["walker"]["env"], "port": 0, "scores": scores}
    with grading(scores, **options) as grader:
        first = submit(walker, grader.url)
        assert "Another grader" in cli("rehearse", "--serve", status=1, **task)
        grader.send_signal(signal.SIGTERM)
        assert grader.wait(30) == 0
    with scores.open("a") as file:
        file.write('{"format": "competitor sco')  # as a full disk leaves it
    with grading(scores, **options) as grader:
        assert submit(walker, grader.url)["score"] == first["score"]
        with pytest.raises(GraderError, match="used all of its 2 attempts"):
            submit(walker, grader.url)
        assert Attempt(grader, "red-secret").opened.status_code == 429
    assert "episodes is 3, not 10" in cli("rehearse", "--serve", status=1, **task)


def test_a_silent_client_times_out_and_a_simulators_fault_costs_no_attempt(
    grading, tokens, lines, tmp_path
):
    with grading(tmp_path / "scores", tokens=tokens, attempts=2, seed=13, step_limit=1.5) as grader:
        silent = Attempt(grader)
        wait_until(grader.scores.read_text)
        assert "timed out after 1.5 s" in silent("reset")[1]["message"]
        faulty = Attempt(grader)
        faulty("reset")
        assert faulty("step", action=[0, 0])[0] == 500
        assert Attempt(grader).opened.status_code == 200
    ends = [(line["end"], line["score"]) for line in lines(grader.scores)[1:3]]
    assert ends == [("timed out", None), ("fault", None)]


def test_a_task_with_discrete_actions_is_served_from_an_embedded_farm(grading, tmp_path):
    options = {"task": "CartPole-v1", "farm": None, "workers": 1, "episodes": 1}
    with grading(tmp_path / "scores", **options) as grader:
        assert grader.url.startswith("http://127.0.0.1:")
        attempt, steps = Attempt(grader), 1
        assert Attempt(grader).opened.status_code == 503  # the one simulator is taken
        attempt("reset")
        assert attempt("step", action=2)[0] == attempt("step", action=0.5)[0] == 400
        while not attempt("step", action=1)[1]["done"]:
            steps += 1
        assert attempt("reset") == (200, {"observation": []})
        assert attempt("monitor/close") == (200, {"reward": steps})


def test_a_grader_neither_opens_to_the_network_without_tokens_nor_adds_to_a_strange_file(
    cli, tmp_path
):
    (notes := tmp_path / "notes.txt").write_text("mine\n")
    words = "rehearse", "--serve", "--task", "CartPole-v1", "--port", 0, "--scores", notes
    assert "needs --tokens" in cli(*words, host="0.0.0.0", status=1)
    assert "another --scores" in cli(*words, status=1)
    assert notes.read_text() == "mine\n"
