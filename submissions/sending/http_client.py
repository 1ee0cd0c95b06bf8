"""The client's end of osim-rl's HTTP protocol. It never repeats a call or follows a redirect."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, cast
from urllib.parse import quote, urlsplit

from competitor.errors import SettingsError
from submissions.errors import GraderError
from submissions.protocols.deadline import Deadline
from submissions.protocols.values import MAX_REPLY_BYTES, OUR_HEADER, from_json, quoted
from submissions.sending.transcript import Transcript

OSIM_VERSION = "3.0.11"  # the osim-rl release whose client this follows
PARTING_SECONDS = 5.0  # for closing an attempt, which nobody should have to wait for


class HttpClient:
    def __init__(self, url: str, token: str | None, env_id: str, timeout: float) -> None:
        try:
            parts = urlsplit(url)
            if not parts.hostname or "@" in parts.netloc or parts.query:
                raise ValueError
            kind = HTTPSConnection if parts.scheme == "https" else HTTPConnection
            self._connection = kind(
                parts.hostname, parts.port or kind.default_port, timeout=timeout
            )
        except (ValueError, HTTPException):
            raise SettingsError(
                "Write the grader's address as http(s)://HOST[:PORT]. A token goes in --token-file."
            ) from None

        def response(sock: Any, method: str) -> HTTPResponse:
            return HTTPResponse(cast(Any, Deadline(sock, self._timeout)), method=method)

        self._connection.response_class = cast(Any, response)
        self.url, self._token, self._env_id, self._timeout = url, token, env_id, timeout
        self._root = quote(parts.path.rstrip("/"), "/%") + "/v1/"
        self._attempt = ""

    def describe(self) -> Any:
        """The task, if this is a grader of ours. Others have no such route."""
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        try:
            status, reply, ours = self._request("GET", "task/", None, headers)
        finally:
            self.close()  # or it might go stale while the agent is checked
        if ours and status != 200:
            raise _refusal(status, reply)
        return reply.get("task") if ours else None

    def create(self, transcript: Transcript) -> Any:
        self._transcript = transcript
        request = {"env_id": self._env_id, "token": self._token or "", "version": OSIM_VERSION}
        if not (instance := self._post("create", "envs/", request).get("instance_id")):
            raise GraderError("The grader's answer has no instance_id. Check its address.")
        self._attempt = f"envs/{quote(str(instance), '')}/"
        monitor = {"directory": "tmp", "force": True, "resume": False, "video_callable": False}
        self._call("monitor/start", monitor)
        return self.reset()

    def reset(self) -> Any:
        return self._call("reset")["observation"]

    def step(self, action: Any) -> dict[str, Any]:
        return self._call("step", {"action": action, "render": False})

    def finish(self) -> Any:
        score = self._call("monitor/close")["reward"]
        self.give_up()  # the score stands, whatever becomes of this
        return score

    def give_up(self) -> None:
        if self._attempt:
            self._timeout = self._connection.timeout = min(self._timeout, PARTING_SECONDS)
            with suppress(GraderError):
                self._call("close")

    def close(self) -> None:
        self._connection.close()

    def _call(self, name: str, request: Any = None) -> dict[str, Any]:
        return self._post(name, f"{self._attempt}{name}/", request)

    def _post(self, name: str, route: str, request: Any) -> dict[str, Any]:
        def send() -> dict[str, Any]:
            headers = {"Content-Type": "application/json"}
            status, reply, _ = self._request("POST", route, json.dumps(request).encode(), headers)
            if status not in (200, 204):
                raise _refusal(status, reply)
            return reply

        return self._transcript.call(name, request, send)

    def _request(
        self, method: str, route: str, body: bytes | None, headers: dict[str, str]
    ) -> tuple[int, dict[str, Any], bool]:
        """The status, the JSON object if there is one, and whether the grader is one of ours."""
        with self._exchange():
            self._connection.request(method, self._root + route, body, headers)
            response = self._connection.getresponse()
            data = response.read(MAX_REPLY_BYTES + 1)
            if len(data) > MAX_REPLY_BYTES:
                raise GraderError(f"The grader's answer is over {MAX_REPLY_BYTES >> 20} MB.")
        reply = None
        with suppress(ValueError):
            reply = from_json(data)
        ours = OUR_HEADER in [(name.title(), value) for name, value in response.getheaders()]
        return response.status, reply if isinstance(reply, dict) else {}, ours

    @contextmanager
    def _exchange(self) -> Iterator[None]:
        try:
            if self._connection.sock is None:
                self._connection.connect()
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise GraderError(
                f"Cannot reach the grader at {self.url}: {cause}. "
                "Check the address, and that it is running."
            ) from None
        try:
            yield
        except BaseException as error:
            self.close()  # half an exchange leaves it unusable
            if isinstance(error, TimeoutError):
                raise GraderError(
                    f"The grader did not answer within {self._timeout:g} s (--timeout)."
                ) from None
            if isinstance(error, OSError | HTTPException):
                raise GraderError(f"The connection to the grader broke: {quoted(error)}.") from None
            raise


def _refusal(status: int, reply: dict[str, Any]) -> GraderError:
    message = quoted(reply.get("message", "no reason given")).rstrip(".")
    return GraderError(f"The grader answered {status}: {message}.")
