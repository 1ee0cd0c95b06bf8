"""`envfarm up` and `down` for a farm list, through the user's own ssh."""

import base64
import ipaddress
import re
import shlex
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from envfarm.errors import EnvfarmError
from envfarm.launch import resident
from envfarm.launch.code import Code
from envfarm.launch.outcome import Outcome, check
from envfarm.limits import START_SECONDS
from envfarm.net import transport, wire
from envfarm.net.farmlist import Entry
from envfarm.server.orders import Orders

AT_ONCE = 10  # logins: by default a jump host's sshd refuses more
HERE = "localhost"  # needs no ssh
# Several logins cannot share one terminal's prompts, and none may wait for ever.
_OPTIONS = ("BatchMode=yes", "ConnectTimeout=15", "ServerAliveInterval=10")
_INSTALL = "Install there with `scripts/setup_farm.sh`, and name its Python with --python."


@dataclass(frozen=True)
class Login:
    ssh: str = "ssh"
    python: str | None = None  # python3 there, or our own on this machine

    def ask(self, entry: Entry, request: dict[str, Any], seconds: float) -> dict[str, Any]:
        greeting = {"version": resident.VERSION, "protocol": transport.PROTOCOL}
        data = wire.encode(greeting | {"name": str(entry.address)} | request)
        command = self._command(entry)
        try:
            done = subprocess.run(command, input=data, capture_output=True, timeout=seconds)
        except OSError as error:
            raise EnvfarmError(f"Cannot run {command[0]}: {error.strerror}. Check --ssh.") from None
        except subprocess.TimeoutExpired:
            raise EnvfarmError(f"No answer in {seconds:g} s. Check the machine.") from None
        if found := re.search(rf"^{resident.MARK}([\w+/=]+)".encode(), done.stdout, re.MULTILINE):
            return wire.unwrap(base64.b64decode(found[1]))
        lines = done.stderr.decode(errors="replace").strip().splitlines() or ["It said nothing"]
        said = lines[-1][-300:].rstrip(". ")
        if done.returncode == 255:
            raise EnvfarmError(f"{said}. Check that `ssh {entry.login}` logs in without asking.")
        raise EnvfarmError(f"{self.python or 'python3'} cannot run envfarm: {said}. {_INSTALL}")

    def _command(self, entry: Entry) -> list[str]:
        python = self.python or (sys.executable if entry.login.lower() == HERE else "python3")
        tilde, path = ("~/", python[2:]) if python.startswith("~/") else ("", python)
        script = f"{tilde}{shlex.quote(path)} -P -m {resident.__name__}"
        if entry.login.lower() == HERE:
            return ["sh", "-c", script]
        try:
            ssh = shlex.split(self.ssh) or ["ssh"]
        except ValueError as error:
            raise EnvfarmError(f"--ssh cannot be read: {error}. Check its quotes.") from None
        options = [word for option in _OPTIONS for word in ("-o", option)]
        return [*ssh, "-T", *options, entry.login, script]


def up(
    entries: Iterable[Entry], login: Login, orders: Orders, key: bytes, code: Code, drain: float
) -> Iterator[Outcome]:
    """`orders.host` may be empty, and each farm then listens as its address needs."""

    def start(entry: Entry) -> Outcome:
        own = replace(
            orders,
            capacity=entry.capacity or orders.capacity,
            host=orders.host or _listening_host(entry.address.host),
            port=entry.address.port,
        )
        request = {"orders": asdict(own), "key": key, "code": vars(code), "drain": drain}
        seconds = drain + max(START_SECONDS, orders.step_timeout) * 4
        return check(entry.address, key, login.ask(entry, request, seconds))

    return _each(entries, start)


def down(entries: Iterable[Entry], login: Login, drain: float) -> Iterator[Outcome]:
    def stop(entry: Entry) -> Outcome:
        return Outcome(str(entry.address), login.ask(entry, {"drain": drain}, drain + 60)["did"])

    return _each(entries, stop)


def _each(entries: Iterable[Entry], act: Callable[[Entry], Outcome]) -> Iterator[Outcome]:
    """Each machine's outcome, as it comes. One machine's failure stops no other."""
    threads = ThreadPoolExecutor(AT_ONCE)
    try:
        futures = {threads.submit(act, entry): entry for entry in entries}
        for future in as_completed(futures):
            try:
                yield future.result()
            except EnvfarmError as error:
                yield Outcome(str(futures[future].address), "failed", str(error))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _listening_host(host: str) -> str:
    """All of the machine's addresses, unless the list names it by loopback."""
    with suppress(ValueError):
        if ipaddress.ip_address(host).is_loopback:
            return host
    if host == HERE:
        return "127.0.0.1"
    with suppress(OSError, UnicodeError):
        if all(found[0] == socket.AF_INET6 for found in socket.getaddrinfo(host, None)):
            return "::"
    return "0.0.0.0"
