"""The client's end of osim-rl's Redis protocol. It never repeats a command."""

from typing import Any

from submissions.errors import GraderError
from submissions.protocols.broker import PREFIX, Broker
from submissions.protocols.values import MAX_REPLY_BYTES, encoding_in, quoted
from submissions.sending.transcript import Transcript


class RedisClient:
    """Only a grader of ours reads the `token` and the `instance_id`; osim-rl's passes over them."""

    def __init__(self, url: str, token: str | None, timeout: float, year: int = 2019) -> None:
        self._year, self._encoding = year, encoding_in(year)
        self._broker = Broker(url, timeout)
        self.url, self._token, self._timeout = self._broker.url, token, timeout
        self._attempt: dict[str, Any] = {}

    def describe(self) -> Any:
        return self._ask("PING", {"token": self._token}).get("task")

    def create(self, transcript: Transcript) -> Any:
        self._transcript = transcript
        reply = self._call("create", {"token": self._token})
        self._attempt = {key: reply[key] for key in ("instance_id",) if key in reply}
        return reply["observation"]

    def reset(self) -> Any:
        return self._call("reset", {})["observation"]

    def step(self, action: Any) -> dict[str, Any]:
        return self._call("step", {"action": action})

    def finish(self) -> Any:
        return self._call("submit", {})["mean_reward"]

    def give_up(self) -> None:
        """The protocol has no command for it; the grader's step limit ends the attempt."""

    def close(self) -> None:
        self._broker.close()

    def _call(self, name: str, payload: dict[str, Any]) -> dict[str, Any]:
        kind = f"ENV_{name.upper()}"
        return self._transcript.call(
            name, payload, lambda: self._ask(kind, payload | self._attempt)
        )

    def _ask(self, kind: str, payload: dict[str, Any]) -> dict[str, Any]:
        data = self._broker.ask(kind, payload, self._timeout, self._encoding)
        if data is None:
            other = "2019" if self._year < 2019 else "2017 or 2018"
            hint = f" One of {other} needs that as --year, and a restart after this call."
            raise GraderError(
                f"No grader answered on {self._broker.commands} within {self._timeout:g} s "
                "(--timeout)." + hint * (kind == "PING")
            )
        if len(data) > MAX_REPLY_BYTES:
            raise GraderError(f"The grader's answer is over {MAX_REPLY_BYTES >> 20} MB.")
        try:
            reply = self._encoding.read(data)
        except ValueError as error:
            raise GraderError(f"The grader's answer cannot be read: {quoted(error)}.") from None
        expected = PREFIX + ("PONG" if kind == "PING" else f"{kind}_RESPONSE")
        match reply:
            case {"type": found, "payload": dict(content)} if found == expected:
                return content
            case {"type": found, "payload": message} if found == PREFIX + "ERROR":
                raise GraderError(f"The grader refused: {quoted(message).rstrip('.')}.")
        raise GraderError(f"The grader's answer is not a {expected}.")
