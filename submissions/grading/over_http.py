"""A contest behind osim-rl's HTTP routes, and two of our own: /v1/task/ and /v1/scores/."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from envfarm.net.address import Address
from submissions.grading.attempt import Refusal
from submissions.grading.contest import Contest
from submissions.protocols.deadline import Deadline
from submissions.protocols.values import MAX_REQUEST_BYTES, OUR_HEADER, from_json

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
    disable_nagle_algorithm = True
    server: HttpGrader

    def setup(self) -> None:
        super().setup()
        self.rfile.close()
        patience = self.server.contest.terms.step_limit + MARGIN_SECONDS
        self._deadline = Deadline(self.connection, patience)
        self.rfile = self._deadline.makefile()

    def do_POST(self) -> None:
        try:
            status, reply = 200, self._answer(self._body())
        except Refusal as refusal:
            status, reply = refusal.status, {"message": str(refusal)}
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header(*OUR_HEADER)
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(data)
        self._deadline.renew()

    do_GET = do_POST

    def _body(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not length.isdecimal():
            refusal = Refusal(411, "A request needs a Content-Length.")
        elif len(length) > 20 or int(length) > MAX_REQUEST_BYTES:
            refusal = Refusal(413, f"A request may have {MAX_REQUEST_BYTES} bytes at most.")
        else:
            return self.rfile.read(int(length))
        self.close_connection = True  # since the body is left unread
        raise refusal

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
