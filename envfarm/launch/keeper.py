"""Keeps one farm running on this machine, and starts it again if it dies."""

import hashlib
import os
import sys
import threading
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from envfarm.embedded import ChildFarm
from envfarm.errors import EnvfarmError
from envfarm.launch.code import Code
from envfarm.net import address, wire
from envfarm.server.orders import Orders

MOST_FAILED_STARTS = 5  # in a row


def digest(orders: Orders, key: bytes, code: Code) -> str:
    """Equal only if a farm that was started so need not be started again."""
    return hashlib.sha256(wire.encode([asdict(orders), key, vars(code)])).hexdigest()


class Keeper:
    """Construction returns once the farm serves, or raises why it cannot."""

    def __init__(self, orders: Orders, key: bytes, code: Code, folder: Path) -> None:
        self._orders, self._key = orders, key
        self._home, self._path = os.getcwd(), []
        if code.name:
            self._home = str(code.write(folder / "code"))
            self._path = [str(folder / "code")]
        self._stopping = threading.Event()
        self._start()
        self._orders = replace(orders, port=address.parse(self.serving["address"]).port)

    def _start(self) -> None:
        self._farm = ChildFarm(self._orders, self._key, self._home, False, self._path)
        try:
            self.serving: dict[str, Any] = self._farm.ready()
        except BaseException:
            self._farm.close()
            raise

    def keep(self) -> None:
        """Until `stop`. Raises if the farm has died and will not start again."""
        failures = 0
        while not self._stopping.wait(0.2 * 3**failures):
            if self._farm.has_ended(0):
                _log("The farm's process has ended. Starting it again.")
                try:
                    self._start()
                    failures = 0
                except EnvfarmError as error:
                    _log(str(error))
                    if (failures := failures + 1) == MOST_FAILED_STARTS:
                        raise

    def stop(self, seconds: float) -> None:
        """Drain the farm, for up to `seconds`."""
        self._stopping.set()
        self._farm.drain(seconds)
        self._farm.close()


def _log(text: str) -> None:
    print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=sys.stderr, flush=True)
