"""Several hosts on one machine: network namespaces on a bridge, with sshd or Ray. It needs root.

The namespaces have no route to anywhere else, and the machine's own network is not touched.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

HOME = 0  # the user's workstation, which also holds the bridge
SSHD = "/usr/sbin/sshd"


def is_possible() -> bool:
    tools = all(map(shutil.which, ("ip", "unshare")))
    return (
        tools and subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0
    )


def program(name: str) -> str:
    return str(Path(sys.executable).with_name(name))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition: Callable[[], Any], seconds: float = 120) -> Any:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("waited in vain")
        time.sleep(0.1)
    return value


class Testbed:
    """Hosts are numbered from `HOME`. `folder` gets their keys, logs and state."""

    __test__ = False

    def __init__(self, hosts: int, folder: Path) -> None:
        self.folder = folder
        self.ssh = f"ssh -F {folder / 'ssh_config'}"
        self._names = [f"envfarm-{os.getpid()}-{host}" for host in range(hosts + 1)]
        token = secrets.token_hex(32)  # which Ray's nodes and their users share
        self._variables = ["PYTHONUNBUFFERED=1", "RAY_AUTH_MODE=token", f"RAY_AUTH_TOKEN={token}"]
        self._started: list[subprocess.Popen[Any]] = []

    @staticmethod
    def address(host: int) -> str:
        return f"10.99.0.{host + 1}"

    def __enter__(self) -> Self:
        for host, name in enumerate(self._names):
            subprocess.run(["ip", "netns", "add", name], check=True)
            self._ip(host, "link set lo up")
            if host == HOME:
                self._ip(HOME, "link add eth0 type bridge")
            else:
                self._ip(HOME, f"link add to{host} type veth peer name eth0 netns {name}")
                self._ip(HOME, f"link set to{host} master eth0 up")
            self._ip(host, f"address add {self.address(host)}/24 dev eth0")
            self._ip(host, "link set eth0 up")
        return self

    def __exit__(self, *_: object) -> None:
        for host, name in enumerate(self._names):
            self.kill(host)
            subprocess.run(["ip", "netns", "delete", name], check=False)
        for process in self._started:
            process.wait()

    def _ip(self, host: int, words: str) -> None:
        subprocess.run(["ip", "-n", self._names[host], *words.split()], check=True)

    def command(self, host: int, *words: object) -> list[str]:
        return ["ip", "netns", "exec", self._names[host], "env", *self._variables, *map(str, words)]

    def run(self, host: int, *words: object, **options: Any) -> subprocess.CompletedProcess[str]:
        command = self.command(host, *words)
        return subprocess.run(command, capture_output=True, text=True, timeout=280, **options)

    def start(self, host: int, log: str, *words: object, **options: Any) -> subprocess.Popen[Any]:
        with open(self.folder / log, "a") as file:
            command = self.command(host, *words)
            self._started.append(subprocess.Popen(command, stdout=file, stderr=file, **options))
        return self._started[-1]

    def processes(self, host: int) -> list[int]:
        listed = subprocess.run(["ip", "netns", "pids", self._names[host]], capture_output=True)
        return [int(pid) for pid in listed.stdout.split()]

    def cut(self, host: int) -> None:
        """Its packets vanish, and neither side is told."""
        self._ip(HOME, f"link set to{host} nomaster")

    def heal(self, host: int) -> None:
        self._ip(HOME, f"link set to{host} master eth0")

    def kill(self, host: int) -> None:
        for _ in range(3):  # for those that were being started meanwhile
            for pid in self.processes(host):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def start_sshd(self, host: int) -> None:
        folder, key = self.folder, self.folder / "ssh_key"
        if not key.exists():
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
            (folder / "known_hosts").write_text(f"* {key.with_suffix('.pub').read_text()}")
            client = f"IdentityFile {key}\nUserKnownHostsFile {folder / 'known_hosts'}\n"
            (folder / "ssh_config").write_text(client)
            os.makedirs("/run/sshd", exist_ok=True)
        options = [
            f"AuthorizedKeysFile {key}.pub",
            f"ListenAddress {self.address(host)}",
            f"SetEnv XDG_STATE_HOME={folder / f'state{host}'}",
            *("StrictModes no", "PidFile none", "PasswordAuthentication no"),
        ]
        log = f"sshd{host}.log"
        words = [word for option in options for word in ("-o", option)]
        self.start(host, log, SSHD, "-D", "-e", "-f", os.devnull, "-h", key, *words)
        wait_for(lambda: "listening" in (folder / log).read_text())

    def start_ray(self, host: int, cores: int, temp: Path) -> None:
        """`HOME` is the head. `temp` must be short, since Ray puts sockets in it."""
        role = [f"--address={self.address(HOME)}:6379"]
        if host == HOME:
            role = ["--head", "--include-dashboard=false", f"--temp-dir={temp}"]
        own = [f"--node-ip-address={self.address(host)}", f"--num-cpus={cores}"]
        small = ["--object-store-memory=80000000", "--disable-usage-stats", "--block"]
        log = f"ray{host}.log"
        self.start(host, log, program("ray"), "start", *role, *own, *small)
        said = (self.folder / log).read_text
        wait_for(lambda: "Ray runtime started" in said() or self._started[-1].poll())
        if self._started[-1].poll():
            raise RuntimeError(said())
