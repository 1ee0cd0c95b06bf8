"""What a client leaves at a farm for all of its leases, so that it crosses the network once."""

import secrets
import threading
from typing import Any
from weakref import WeakValueDictionary

from envfarm.errors import EnvfarmError, FarmUnreachable

MOST_BYTES = 1 << 29  # on one shelf
_GONE = "The farm no longer has what was left with it."


class Shelf:
    def __init__(self) -> None:
        self.mark = secrets.token_bytes(8)  # tells it from an earlier one of the same name
        self._items: dict[int, bytes] = {}
        self._lock = threading.Lock()

    def change(self, new: dict[Any, Any], unwanted: list[Any]) -> None:
        if not all(type(k) is int for k in (*new, *unwanted)) or {*map(type, new.values())} - {
            bytes
        }:
            raise EnvfarmError("A shelf holds bytes, by whole numbers.")
        with self._lock:
            gone = set(unwanted)
            items = {key: item for key, item in self._items.items() if key not in gone} | new
            if sum(len(item) + 100 for item in items.values()) > MOST_BYTES:
                raise EnvfarmError(
                    f"A farm keeps at most {MOST_BYTES >> 20} MB for a client. Use fewer or "
                    "smaller networks."
                )
            self._items = items

    def fetch(self, keys: list[Any]) -> list[bytes]:
        items = self._items
        if not all(type(key) is int and key in items for key in keys):
            raise FarmUnreachable(_GONE)
        if sum(len(items[key]) for key in keys) > MOST_BYTES:
            raise EnvfarmError("A call names the same items too often.")
        return [items[key] for key in keys]


class Shelves:
    """Each has a secret name, and lasts as long as a lease that has joined it."""

    def __init__(self) -> None:
        self._named: WeakValueDictionary[bytes, Shelf] = WeakValueDictionary()
        self._lock = threading.Lock()

    def join(self, name: Any) -> Shelf:
        if type(name) is not bytes or len(name) > 64:
            raise EnvfarmError("A shelf's name is up to 64 bytes.")
        with self._lock:
            return self._named.setdefault(name, Shelf())

    def stock(self, request: Any) -> None:
        match request:
            case [bytes(name), dict(new), list(unwanted)]:
                if (shelf := self._named.get(name)) is None:
                    raise FarmUnreachable(_GONE)
                return shelf.change(new, unwanted)
        raise EnvfarmError("Stocking takes a shelf's name, new items, and the keys of old ones.")
