"""`envfarm up` and `down`, on real hosts: network namespaces with sshd, and a Ray cluster."""

import configparser
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
import testbed
from support import (
    COUNTER,
    SIMS,
    TINY,
    all_gone,
    fails,
    flags,
    own_env,
    run,
    status,
    succeeds,
    wait_until,
)
from testbed import HOME, Testbed, program

import competitor
from envfarm import Farmer
from envfarm.launch.code import Code
from envfarm.net import keys

SCRIPTS = Path(testbed.__file__).parent
needs_hosts = pytest.mark.skipif(
    not (testbed.is_possible() and os.path.exists(testbed.SSHD)),
    reason="needs root, iproute2 and openssh-server",
)
SWEEP = """env = "Pendulum-v1"
steps = 300
validate-interval = 100
validate-episodes = 1
[sweep]
trials = 2
seeds = 1
finalists = 1
final-seeds = 1
vary.noise = [0.1, 0.2]
"""


@pytest.fixture
def key(tmp_path):
    keys.generate(tmp_path / "farm.key")
    return tmp_path / "farm.key"


def outcomes(bed, *words):
    result = bed.run(HOME, program("envfarm"), *words, "--json")
    assert "Traceback" not in result.stderr, result.stderr
    found = {outcome["farm"]: outcome for outcome in json.loads(result.stdout)}
    assert result.returncode == any(outcome["did"] == "failed" for outcome in found.values())
    return [found[farm] for farm in sorted(found)]


def did(*arguments):
    return [outcome["did"] for outcome in outcomes(*arguments)]


def farms_on(bed, host):
    processes = map(psutil.Process, bed.processes(host))
    return [p for p in processes if "envfarm.embedded" in p.cmdline()]


@needs_hosts
def test_farms_start_through_ssh_carry_a_run_past_a_cut_link_and_stop(tmp_path, key):
    env, listed, run = own_env(tmp_path / "my code"), tmp_path / "farms.txt", tmp_path / "run"
    with Testbed(3, tmp_path) as bed:
        bed.start_sshd(1)
        bed.start_sshd(2)
        listed.write_text("".join(f"root@{bed.address(host)} 1\n" for host in (1, 2, 3)))
        login = [listed, "--ssh", bed.ssh, "--python", sys.executable]
        up = ["up", *login, "--env", env, "--sync", tmp_path / "my code", "--key-file", key]
        first = outcomes(bed, *up)
        assert [outcome["did"] for outcome in first] == ["started", "started", "failed"]
        assert "Connection refused" in first[2]["detail"]
        listed.write_text(f"{bed.address(1)} 1\n{bed.address(2)} 1\n")
        assert did(bed, *up) == ["already up"] * 2
        [missing, _] = outcomes(bed, *up, "--python", "/no such; python")
        assert "scripts/setup_farm.sh" in missing["detail"]

        secret = keys.read(key)
        for process in map(psutil.Process, bed.processes(1)):
            assert secret.decode() not in repr([process.cmdline(), process.environ()])
        stored = [file for file in (tmp_path / "state1").rglob("*") if file.is_file()]
        assert "reward.py" in [file.name for file in stored]
        assert not any(secret in file.read_bytes() for file in stored)

        own_env(tmp_path / "my code", reward=2)
        assert did(bed, *up) == ["restarted"] * 2
        words = [
            env,
            "--out",
            run,
            "--farm",
            listed,
            "--key-file",
            key,
            *flags(**TINY | {"workers": 2}),
        ]
        trainer = bed.start(
            HOME, "train.log", program("competitor"), "train", *words, "--validate-episodes", 0
        )
        wait_until(lambda: status(run)["steps"] > 200)
        bed.cut(2)
        reached = status(run)["steps"]
        wait_until(lambda: status(run)["steps"] > reached + 1000)
        bed.heal(2)
        [doomed] = farms_on(bed, 1)
        doomed.kill()
        wait_until(lambda: "has joined" in (tmp_path / "train.log").read_text())  # it was restarted
        faults = wait_until(lambda: status(run)["faults"])

        assert did(bed, "down", *login) == ["stopped"] * 2
        wait_until(lambda: status(run).get("trouble"))
        assert (trainer.poll(), status(run)["faults"]) == (None, faults)  # draining cut nothing
        assert status(run)["recent_return"] == 10
        wait_until(lambda: len(bed.processes(1)) == 1)  # sshd
        assert did(bed, "down", *login) == ["was not up"] * 2


@needs_hosts
@pytest.mark.timeout(600)  # Ray's many processes start slowly beside other tests
def test_ray_places_a_farm_on_each_node_restarts_it_and_covers_a_node_that_joins(tmp_path, key):
    env, listed = own_env(tmp_path / "code"), tmp_path / "farms.txt"
    with tempfile.TemporaryDirectory() as temp, Testbed(1, tmp_path) as bed:
        bed.start_ray(HOME, 1, Path(temp))
        cluster = ["--ray", f"{bed.address(HOME)}:6379"]
        up = ["up", listed, *cluster, "--env", env, "--sync", tmp_path / "code", "--key-file", key]

        def all_answer():
            return (
                bed.run(HOME, program("envfarm"), "status", listed, "--key-file", key).returncode
                == 0
            )

        assert did(bed, *up) == ["started"]
        bed.start_ray(1, 2, Path(temp))
        wait_until(lambda: f"{bed.address(1)}:20099 2" in listed.read_text(), 120)
        [farm] = farms_on(bed, 1)
        family = [farm, *farm.children()]
        farm.parent().kill()  # Ray's own process
        wait_until(lambda: all_gone(family))
        wait_until(all_answer, 120)
        assert did(bed, *up) == ["already up"] * 2
        family = farms_on(bed, HOME) + farms_on(bed, 1)
        assert did(bed, "down", *cluster) == ["stopped"] * 2
        assert len(family) == 2
        assert all_gone(family)
        assert len(listed.read_text().splitlines()) == 1

        # The same cluster, which is slow to start, also takes a sweep.
        (file := tmp_path / "sweep.toml").write_text(SWEEP)
        words = "sweep", file, "--out", tmp_path / "sweep", *cluster, "--json"
        swept = bed.run(HOME, program("competitor"), *words)
        assert swept.returncode == 0, swept.stderr
        runs = competitor.list_runs(tmp_path / "sweep")
        assert [(run["state"], run["steps"]) for run in runs] == [("finished", 300)] * 4
        assert json.loads(swept.stdout)["settings"]["noise"] in (0.1, 0.2)


def test_this_machine_needs_no_ssh_and_a_farm_that_cannot_start_says_why_once(
    tmp_path, key, monkeypatch
):

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    place = f"localhost:{testbed.free_port()}"
    up = ["up", place, "--capacity", 1, "--ssh", "false", "--key-file", key]
    result = subprocess.run(
        [program("envfarm"), *map(str, up), "--env", f"{SIMS}/toys.py:broken"],
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout.count("no licence file")) == (1, 1)
    try:
        assert "started" in succeeds("envfarm", *up, "--env", COUNTER)
        mistyped = run("envfarm", *up, "--env", "Typo-v0")
        assert (mistyped.returncode, "still up" in mistyped.stdout) == (1, True)
        assert Farmer(place, key).acq_env().reset()[0] == 0
    finally:
        assert "stopped" in succeeds("envfarm", "down", place, "--drain", 0)


def test_up_explains_what_it_lacks(tmp_path, key):
    (mine := tmp_path / "farms.txt").write_text("localhost\n")
    up = ["envfarm", "up", mine, "--env", COUNTER]
    assert "envfarm keygen" in fails(*up)
    assert "needs a folder" in fails(*up, "--key-file", key, "--sync", tmp_path / "missing")
    assert "is yours" in fails(*up, "--key-file", key, "--ray", "127.0.0.1:1")
    assert mine.read_text() == "localhost\n"


def test_sync_leaves_out_keys_runs_and_environments(tmp_path, key):
    own_env(tmp_path)
    for name in (".git/config", "runs/a/run.json", "venv/pyvenv.cfg", "data/model.xml"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    assert set(Code.read(tmp_path, keys.read(key)).files) == {
        "sim.py",
        "reward.py",
        "data/model.xml",
    }


@needs_hosts
def test_the_slurm_script_outlives_a_node_and_leaves_a_run_that_resumes_anywhere(tmp_path):
    """Slurm's two commands are stood in for. The second node is dead, and so is any step on it."""
    srun = """case "$*" in *--nodelist=127.0.0.1*) ;; *) exit 1 ;; esac
    while [ "$1" != envfarm ]; do shift; done; exec "$@" """
    for name, script in (("srun", srun), ("scontrol", "echo 127.0.0.1; echo 192.0.2.1")):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    job = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "node", "SLURM_CPUS_PER_TASK": "1"}
    job["PATH"] = f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    words = ["bash", SCRIPTS / "train.sbatch", COUNTER, "run", *flags(steps=50, **TINY)]
    with Testbed(0, tmp_path) as bed:
        result = bed.run(HOME, *words, env=os.environ | job, cwd=tmp_path)
        assert result.returncode == 0, result.stdout + result.stderr
        wait_until(lambda: not bed.processes(HOME))
    assert status(tmp_path / "run")["steps"] == 50
    assert not list(tmp_path.glob(".farms-*"))
    assert "\n#SBATCH --no-kill\n" in (SCRIPTS / "train.sbatch").read_text()
    assert competitor.train(resume=tmp_path / "run", steps=60).status()["steps"] == 60


def test_systemd_is_told_to_leave_a_killed_simulator_to_its_farm():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(SCRIPTS / "envfarm.service")
    assert unit["Service"]["OOMPolicy"] == "continue"
