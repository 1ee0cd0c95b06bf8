"""What crosses to the farms: each network is encoded once, and sent once to each farm."""

import threading
from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

from competitor.policy.ace import Member
from competitor.rollout.messages import pack_member
from envfarm.client.shelf import Shelf
from envfarm.net.address import Address
from envfarm.net.transport import Connection


class Link:
    def __init__(self, connect: Callable[[Address], Connection]) -> None:
        self.talk = 0  # bytes of the leases' own calls and replies, which lanes add to
        self._connect = connect
        self._shelves: dict[Address, Shelf] = {}
        self._packed: WeakKeyDictionary[Member, bytes] = WeakKeyDictionary()
        self._lock = threading.Lock()

    @property
    def traffic(self) -> int:
        """Bytes in all, both ways."""
        return self.talk + sum(shelf.traffic for shelf in self._shelves.values())

    def shelf(self, farm: Address) -> Shelf:
        old = self._shelves.get(farm)
        if not old or old.loss:
            self.talk += old.traffic if old else 0
            self._shelves[farm] = Shelf(partial(self._connect, farm), self._pack)
        return self._shelves[farm]

    def _pack(self, member: Member) -> bytes:
        with self._lock:
            if member not in self._packed:
                self._packed[member] = pack_member(member)
            return self._packed[member]

    def close(self) -> None:
        for shelf in self._shelves.values():
            shelf.close()
