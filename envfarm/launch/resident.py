"""The far end of `envfarm up` and `down`: it starts or stops a keeper that outlives the login.

The request comes on standard input, so the key is on no command line and in no file.
"""

import base64
import fcntl
import json
import os
import platform
import signal
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from envfarm.errors import EnvfarmError
from envfarm.launch import keeper
from envfarm.launch.code import Code
from envfarm.net import transport, wire
from envfarm.server.farm import versions
from envfarm.server.orders import Orders

VERSION = 1
MARK = "envfarm-answer:"  # a login may print anything before it
_LOCK_SECONDS = 15.0


class Residence:
    """The folder of one farm. Its keeper holds the lock, which shows that it is alive."""

    def __init__(self, name: str) -> None:
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        # Machines may share a home.
        self.folder = state / "envfarm" / platform.node() / name.replace("/", "_")
        self.log = self.folder / "log"
        self._record = self.folder / "farm.json"
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self._lock = (self.folder / "lock").open("a")

    def up(self, orders: Orders, key: bytes, code: Code, drain: float) -> dict[str, Any]:
        wanted = keeper.digest(orders, key, code) + sys.executable + json.dumps(versions())
        if (running := self._running()) and running["digest"] == wanted:
            return running["serving"] | {"did": "already up"}
        if running:
            _try_out(orders, key, code)
        did = "restarted" if self.down(drain)["did"] == "stopped" else "started"
        reading, writing = os.pipe()
        if not os.fork():
            os.close(reading)
            try:
                self._reside(orders, key, code, wanted, os.fdopen(writing, "wb"))
            finally:
                os._exit(0)
        os.close(writing)
        with os.fdopen(reading, "rb") as outcome:
            died = wire.failure(EnvfarmError(f"The farm died as it started. See {self.log}."))
            return wire.unwrap(outcome.read() or died) | {"did": did}

    def down(self, drain: float) -> dict[str, Any]:
        """Leaves us holding the lock."""
        if not (running := self._running()):
            return {"did": "was not up"}
        (self.folder / "drain").write_text(str(drain))
        for number, seconds in ((signal.SIGTERM, drain + _LOCK_SECONDS), (signal.SIGKILL, 5)):
            with suppress(ProcessLookupError):
                os.kill(running["pid"], number)
            if self._take_lock(seconds):
                return {"did": "stopped"}
        raise EnvfarmError(f"Process {running['pid']} would not stop. Restart the machine.")

    def _running(self) -> dict[str, Any] | None:
        if self._take_lock(0):
            self._record.unlink(missing_ok=True)
            return None
        try:
            return json.loads(self._record.read_text())
        except (OSError, ValueError):
            raise EnvfarmError("Another `envfarm up` is starting it. Try again soon.") from None

    def _take_lock(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.05)

    def _reside(
        self, orders: Orders, key: bytes, code: Code, digest: str, outcome: IO[bytes]
    ) -> None:
        os.setsid()
        self._record.unlink(missing_ok=True)
        log = os.open(self.log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
        for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (log, 1), (log, 2)):
            os.dup2(source, target)  # or ssh would wait for us
        with suppress(BrokenPipeError), outcome:  # whoever asked may have gone
            try:
                kept = keeper.Keeper(orders, key, code, self.folder)
            except (EnvfarmError, OSError) as error:
                fcntl.flock(self._lock, fcntl.LOCK_UN)
                outcome.write(wire.failure(EnvfarmError(str(error))))
                return
            record = {"version": VERSION, "pid": os.getpid(), "serving": kept.serving}
            self._record.write_text(json.dumps(record | {"digest": digest}))
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            outcome.write(wire.result(kept.serving))
        try:
            kept.keep()
        except KeyboardInterrupt:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            drain = self.folder / "drain"
            kept.stop(float(drain.read_text()) if drain.exists() else 0)


def _try_out(orders: Orders, key: bytes, code: Code) -> None:
    """Beside the farm that is running, so that a mistake does not take that one down."""
    small = replace(orders, host="127.0.0.1", port=0, capacity=1)
    try:
        with tempfile.TemporaryDirectory() as folder:
            keeper.Keeper(small, key, code, Path(folder)).stop(0)
    except EnvfarmError as error:
        raise EnvfarmError(f"{error} The farm that was there is still up, as it was.") from None


def answer(request: dict[str, Any]) -> dict[str, Any]:
    if (request["version"], request["protocol"]) != (VERSION, transport.PROTOCOL):
        raise EnvfarmError("It has another release of envfarm. Install the same version there.")
    residence = Residence(request["name"])
    if "orders" not in request:
        return residence.down(request["drain"])
    orders, code = Orders(**request["orders"]), Code(**request["code"])
    return residence.up(orders, request["key"], code, request["drain"]) | {"versions": versions()}


if __name__ == "__main__":
    try:
        reply = wire.result(answer(wire.decode(sys.stdin.buffer.read())))
    except (EnvfarmError, OSError) as failure:
        reply = wire.failure(EnvfarmError(str(failure)))
    print(f"\n{MARK}{base64.b64encode(reply).decode()}")
