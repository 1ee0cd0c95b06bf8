"""A contest behind osim-rl's HTTP routes, and two of our own: /v1/task/ and /v1/scores/."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from envfarm.address import Address
from submissions.grading.attempt import Refusal
from submissions.grading.contest import Contest
from submissions.protocols.deadline import deadline
from submissions.protocols.values import MAX_REQUEST_BYTES, SERVER, from_json

MAX_CONNECTIONS = 256
MARGIN_SECONDS = 10.0  # so that a client who is a little late hears why


class HttpGrader(ThreadingTCPServer):
    """Listens from its construction. Not an `HTTPServer`, which looks its own name up in DNS."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64
    contest: Contest

    def __init__(self, family: socket.AddressFamily, host: str, port: int) -> None:
        self.address_family = family
        self._room = threading.Semaphore(MAX_CONNECTIONS)
        super().__init__((host, port), _Handler)
        self.url = f"http://{Address(host, self.server_address[1])}"

    def serve(self, contest: Contest) -> None:
        self.contest = contest
        self.serve_forever(0.25)

    def close(self) -> None:
        self.server_close()

    def service_actions(self) -> None:
        self.contest.sweep()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._room.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(ConnectionError, TimeoutError):
                super().finish_request(request, client_address)
        finally:
            self._room.release()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server_version, sys_version = SERVER, ""
    disable_nagle_algorithm = True
    server: HttpGrader

    def handle_one_request(self) -> None:
        """The client's turns have a deadline. Ours, between them, has the simulator's."""
        patience = self.server.contest.terms.step_limit + MARGIN_SECONDS
        self._body: bytes | Refusal | None = None
        with deadline(self.connection, patience):
            super().handle_one_request()
        if self._body is None:  # the client has gone, or its HTTP has been refused
            return
        try:
            if isinstance(self._body, Refusal):
                raise self._body
            status, reply = 200, self._answer(self._body)
        except Refusal as refusal:
            status, reply = refusal.status, {"message": str(refusal)}
        data = json.dumps(reply).encode()
        with deadline(self.connection, patience):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.send_header("X-Content-Type-Options", "nosniff")
            if self.close_connection:
                self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(data)

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not length.isdecimal():
            self._body = Refusal(411, "A request needs a Content-Length.")
        elif len(length) > 20 or int(length) > MAX_REQUEST_BYTES:
            self._body = Refusal(413, f"A request may have {MAX_REQUEST_BYTES} bytes at most.")
        else:
            self._body = self.rfile.read(int(length))
        self.close_connection |= isinstance(self._body, Refusal)

    do_GET = do_POST

    def _answer(self, body: bytes) -> dict[str, Any]:
        contest = self.server.contest
        try:
            request = from_json(body or b"null")
        except ValueError as error:
            raise Refusal(400, f"The request is not usable JSON: {error}.") from None
        fields = request if isinstance(request, dict) else {}
        match self.command, *self.path.partition("?")[0].strip("/").split("/"):
            case "GET", "v1", "task":
                token = self.headers.get("Authorization", "").removeprefix("Bearer ")
                return {"task": contest.describe(token)}
            case "GET", "v1", "scores":
                return {"standings": contest.standings()}
            case "POST", "v1", "envs":
                return {"instance_id": contest.open(fields.get("token"))}
            case "POST", "v1", "envs", key, "monitor", "start":
                contest.touch(key)
                return {}
            case "POST", "v1", "envs", key, "reset":
                observation = contest.reset(key)
                return {"observation": [] if observation is None else observation}
            case "POST", "v1", "envs", key, "step":
                return contest.step(key, fields.get("action"))
            case "POST", "v1", "envs", key, "monitor", "close":
                return {"reward": contest.result(key)["score"]}
            case "POST", "v1", "envs", key, "close":
                contest.close(key)
                return {}
        raise Refusal(404, "There is no such route. An attempt starts with POST /v1/envs/.")

    def log_message(self, format: str, *args: Any) -> None:
        """A path holds an attempt's id, which is as good as a token."""
