"""The Redis server that a grader and its clients meet at, and the names that they use there."""

import math
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from competitor.errors import SettingsError
from submissions.errors import GraderError, require
from submissions.protocols.values import Encoding, quoted

PASSWORD_VARIABLE = "REDISCLI_AUTH"  # as redis-cli reads it
SERVICE_VARIABLE = "osim_rl_redis_service_id"  # osim-rl's name for it, and also its default value
PREFIX = "OSIM_RL."

_SOCKET_SECONDS = 10.0
_KEEP_SECONDS = 600  # a reply that nobody collects


class Broker:
    """`url` is redis://HOST[:PORT][/DB][?service=ID]. No wait is to be longer than `patience`."""

    def __init__(self, url: str, patience: float) -> None:
        require("The Redis protocol", "redis")
        from redis import Redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        try:
            parts = urlsplit(url)
            query = parse_qs(parts.query, strict_parsing=True)
            if parts.scheme != "redis" or not parts.hostname or set(query) - {"service"}:
                raise ValueError
            port, database = parts.port or 6379, int(parts.path.strip("/") or 0)
        except ValueError:
            raise SettingsError(
                "Write a Redis address as redis://HOST[:PORT][/DB][?service=ID]."
            ) from None
        [*_, service] = query.get("service") or [os.environ.get(SERVICE_VARIABLE, SERVICE_VARIABLE)]
        self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self.commands = f"osim-rl::{service}::commands"
        self.replies = f"osim-rl::{service}::response::"  # how each reply's channel starts
        self._redis: Any = Redis(
            parts.hostname,
            port,
            database,
            username=unquote(parts.username or "") or None,
            password=unquote(parts.password or "") or os.environ.get(PASSWORD_VARIABLE),
            socket_connect_timeout=_SOCKET_SECONDS,
            socket_timeout=patience + _SOCKET_SECONDS,
            retry=Retry(NoBackoff(), 0),  # by default it repeats a command, and so a step
            protocol=2,
        )

    def ping(self) -> None:
        with self._reaching():
            self._redis.ping()

    def ask(
        self, kind: str, payload: dict[str, Any], seconds: float, encoding: Encoding
    ) -> bytes | None:
        """The reply, or None. A command that no grader took is withdrawn, so none runs it later."""
        channel = self.replies + secrets.token_hex(16)
        command = {"type": PREFIX + kind, "payload": payload, "response_channel": channel}
        data = encoding.write(command)
        with self._reaching():
            self._redis.lpush(self.commands, data)
            popped = self._redis.blpop(channel, math.ceil(seconds))  # Redis 5 takes no fraction
            if popped is None:
                self._redis.lrem(self.commands, 1, data)
        return popped and popped[1]

    def next_command(self, seconds: int) -> bytes | None:
        with self._reaching():
            popped = self._redis.brpop(self.commands, seconds)
        return popped and popped[1]

    def answer(self, channel: str, kind: str, payload: Any, encoding: Encoding) -> None:
        data = encoding.write({"type": PREFIX + kind, "payload": payload})
        with self._reaching():
            batch = self._redis.pipeline(transaction=False)
            # A channel that is not a list is that client's trouble, and must not stop the grader.
            batch.rpush(channel, data).expire(channel, _KEEP_SECONDS).execute(raise_on_error=False)

    def close(self) -> None:
        self._redis.close()

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        from redis import AuthenticationError, RedisError

        try:
            yield
        except AuthenticationError:
            raise GraderError(
                f"Redis at {self.url} wants another password. Set ${PASSWORD_VARIABLE}."
            ) from None
        except RedisError as error:
            raise GraderError(
                f"Cannot use Redis at {self.url}: {quoted(error).rstrip('.')}. "
                "Check the address, and that redis-server runs there."
            ) from None
