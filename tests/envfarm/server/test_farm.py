"""Slots, clients and the life of a farm's processes."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time

import psutil
import pytest
from support import COUNTER, SIMS, TARGET, all_gone, fails, serving, started, succeeds, wait_until

from envfarm import EnvfarmError, FarmDraining, Farmer, FarmUnreachable, SimulatorFault, limits


@pytest.fixture(scope="module")
def farm():
    with serving(COUNTER, capacity=2) as process:
        yield process


@pytest.fixture
def closed_port():
    with socket.socket() as sock:  # bound, so that nothing else can listen there
        sock.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{sock.getsockname()[1]}"


def test_a_full_farm_answers_falsy_and_its_first_client_keeps_its_leases(farm):
    first, second = Farmer(farm.address), Farmer(farm.address)
    with first.acq_env() as a, first.acq_env() as b:
        a.reset()
        answer = second.acq_env()
        assert not answer
        assert "full" in str(answer)
        assert not second.acq_env(timeout=0.3)
        assert a.step([0])[1] == 1
        threading.Timer(0.3, b.rel).start()
        with second.acq_env(timeout=30) as waited_for:
            assert waited_for.reset()[0] == 0


def test_unreachable_reads_differently_from_full(closed_port):
    with pytest.raises(FarmUnreachable, match=f"Cannot reach a farm at {closed_port}"):
        Farmer([closed_port]).acq_env()
    assert "Cannot reach" in fails("envfarm", "status", closed_port)


def test_leases_are_spread_over_the_farms_that_answer(farm, closed_port, tmp_path):
    with serving(COUNTER) as other:
        farms = tmp_path / "farms.txt"
        farms.write_text(f"{closed_port}\n{farm.address}  # big\n\n{other.address}\n")
        farmer = Farmer(farms)
        envs = [farmer.acq_env() for _ in range(4)]
        assert [env.farm for env in envs[:3]] == [farm.address, other.address, farm.address]
        assert not envs[3]
        for env in envs[:3]:
            env.rel()


def test_status_gives_capacity_and_leases(farm):
    with Farmer(farm.address).acq_env():
        [status] = json.loads(succeeds("envfarm", "status", farm.address, "--json"))
        assert "1 of 2 leased" in succeeds("envfarm", "status", farm.address)
    assert (status["capacity"], status["leased"], status["envs"]) == (2, 1, [COUNTER])


def test_a_killed_clients_slots_come_back_even_from_a_call_that_hangs():
    script = """
import sys, envfarm
farmer = envfarm.Farmer(sys.argv[1])
idle, stuck = farmer.acq_env(), envfarm.fastenv(farmer.acq_env(args={"trouble": "hang"}), 10)
stuck.reset()
print(flush=True)
stuck.step([0])
"""
    with serving(TARGET, capacity=2, step_timeout=600) as farm:
        farmer = Farmer(farm.address)
        client = [sys.executable, "-c", script, farm.address]
        with subprocess.Popen(client, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(0.2)
            assert farmer.status()[0]["leased"] == 2
            process.kill()
        wait_until(lambda: farmer.status()[0]["leased"] == 0)


def test_an_idle_lease_is_taken_back():
    with serving(COUNTER, lease_timeout=0.5) as farm:
        farmer = Farmer(farm.address)
        stale = farmer.acq_env()
        with farmer.acq_env(timeout=30), pytest.raises(FarmUnreachable, match="lease-timeout"):
            stale.reset()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_workers_die_with_their_farm_and_say_nothing(number):
    with serving(COUNTER, capacity=2) as farm:
        workers = psutil.Process(farm.pid).children()
        assert len(workers) == 2
        os.killpg(farm.pid, number)
        assert farm.communicate(timeout=30)[0] == ""
        assert farm.returncode == (-9 if number == signal.SIGKILL else 0)
        wait_until(lambda: all_gone(workers))


def test_a_worker_that_died_while_idle_is_replaced():
    with serving(COUNTER) as farm:
        [worker] = psutil.Process(farm.pid).children()
        worker.kill()
        wait_until(lambda: all_gone([worker]))
        with Farmer(farm.address).acq_env() as env:
            assert env.reset()[1]["pid"] != worker.pid


def test_a_worker_that_dies_as_it_is_leased_is_replaced():
    with serving(COUNTER) as farm:
        [worker] = psutil.Process(farm.pid).children()
        worker.suspend()  # so that it looks alive to the farm, and dies before it answers
        threading.Timer(0.5, worker.kill).start()
        with Farmer(farm.address).acq_env() as env:
            assert env.reset()[1]["pid"] != worker.pid


def test_an_env_that_needs_arguments_waits_for_a_client_to_bring_them():
    with serving(f"{SIMS}/toys.py:needs_size") as farm:
        assert Farmer(farm.address).acq_env(args={"size": 3}).action_space.shape == (3,)


def test_capacity_defaults_to_the_cores():
    assert f"the cores, {limits.cores()})" in " ".join(succeeds("envfarm", "serve", "-h").split())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--env", "HoperBulletEnv-v0"], "Did you mean HopperBulletEnv-v0"),
        (["--env", f"{SIMS}/toys.py:broken"], "OSError: no licence file"),
        (["--env", f"{SIMS}/toys.py:Targte"], "Did you mean Target"),
        (["--env", "missing.py:make"], "There is no file"),
        (["--env", "no_such_module:Env-v0"], "Cannot import no_such_module"),
        (["--env", COUNTER, "--capacity", "0"], "--capacity: must be a whole number from 1"),
        (["--env", COUNTER, "--host", "0.0.0.0"], "needs a key"),
        (["--env", COUNTER, "--key_file", "missing.key"], "Cannot read the key file"),
    ],
)
def test_a_farm_that_cannot_work_says_why(words, message):
    assert message in fails("envfarm", "serve", "--port", "0", "--capacity", "1", *words)


def test_a_port_in_use_is_a_clear_error(farm):
    port = farm.address.rpartition(":")[2]
    assert "Choose another --host or --port" in fails(
        "envfarm", "serve", "--env", COUNTER, "--port", port
    )


def test_status_tells_speed_memory_faults_and_versions_and_can_watch():
    with serving(TARGET) as farm:
        farmer = Farmer(farm.address)
        env = farmer.acq_env(args={"trouble": "raise"})
        env.reset()
        with pytest.raises(SimulatorFault):
            while True:
                env.step([0])
        [status] = farmer.status()
        assert (status["steps"], status["faults"]) == (4, 1)
        assert status["steps_per_second"] > 0
        assert status["memory"] == pytest.approx(psutil.Process(farm.pid).memory_info().rss, 0.2)
        assert status["versions"]["protocol"] == "envfarm 1"
        with started("envfarm", "status", farm.address, "--watch", "--interval", 0.1) as watch:
            shown = [watch.stdout.readline() for _ in range(8)]
    assert shown[1].split()[:5] == ["farm", "leases", "steps/s", "memory", "faults"]
    assert "0 of 1 leased" in shown[6]
    assert "the integrator gave up" in shown[7]


def test_a_thousand_visits_leave_no_thread_file_or_lease(farm):
    process, farmer = psutil.Process(farm.pid), Farmer(farm.address)
    wait_until(lambda: farmer.status()[0]["leased"] == 0)
    before = process.num_threads(), process.num_fds()
    for _ in range(1000):
        farmer.acq_env(COUNTER, timeout=10).hang_up()
    wait_until(lambda: process.num_threads() <= before[0] and process.num_fds() <= before[1])
    assert farmer.status()[0]["leased"] == 0


def test_a_farm_listens_where_it_is_told_and_warns_of_a_name_that_means_loopback():
    with serving(COUNTER, host="127.0.0.2") as farm:
        assert farm.address.startswith("127.0.0.2:")
        assert Farmer(farm.address).acq_env().reset()[0] == 0
    words = ["--env", COUNTER, "--capacity", 1, "--port", 0, "--host", "127.1"]
    with started("envfarm", "serve", *words) as farm:
        assert "means 127.0.0.1 on this machine, which no other" in farm.stdout.readline()


def test_an_operator_can_fix_arguments_and_limit_what_clients_choose():
    with serving(COUNTER, env_arg="fall_at=1", allow_args="low", program="none") as farm:
        farmer = Farmer(farm.address)
        with pytest.raises(EnvfarmError, match="does not let clients set 'fall_at'"):
            farmer.acq_env(args={"fall_at": 2})
        env = farmer.acq_env(args={"low": -5})
        env.reset()
        assert env.step([-4])[2]
        with pytest.raises(EnvfarmError, match="no program 'rollout'"):
            env.run("rollout", {})


def test_a_draining_farm_lets_episodes_end_and_then_stops():
    with serving(COUNTER, capacity=2) as farm:
        farmer = Farmer(farm.address)
        env = farmer.acq_env()
        env.reset()
        farm.send_signal(signal.SIGUSR1)
        wait_until(lambda: farmer.status()[0]["draining"])
        assert not farmer.acq_env()
        assert [env.step([0])[1] for _ in range(10)] == list(range(1, 11))
        with pytest.raises(FarmDraining):
            env.reset()
        assert farm.wait(30) == 0
