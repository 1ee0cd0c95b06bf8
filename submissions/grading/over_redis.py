"""A contest behind osim-rl's Redis commands.

Those name no team and no attempt. Our client adds a `token` when it creates one, and from then on
the `instance_id` that it is given. Clients that do not, such as osim-rl's, play one at a time.
Each command is answered in its own encoding, so the clients of every year can play.
"""

from contextlib import suppress
from typing import Any

from submissions.grading.attempt import Refusal
from submissions.grading.contest import Contest
from submissions.protocols.broker import PREFIX, Broker
from submissions.protocols.values import MAX_REQUEST_BYTES, encoding_of

POLL_SECONDS = 1


class RedisGrader:
    def __init__(self, url: str) -> None:
        self._broker = Broker(url, POLL_SECONDS)
        self._broker.ping()
        self._unnamed = ""  # the attempt that a command with no `instance_id` means
        self.url = self._broker.url

    def serve(self, contest: Contest) -> None:
        while True:
            contest.sweep()
            data = self._broker.next_command(POLL_SECONDS) or b""
            command: Any = None
            encoding = encoding_of(data)
            if 0 < len(data) <= MAX_REQUEST_BYTES:
                with suppress(ValueError):
                    command = encoding.read(data)
            # Anything else names no channel that we could answer on.
            match command:
                case {"response_channel": str(channel)} if self._is_for_replies(channel):
                    try:
                        self._broker.answer(channel, *self._answer(contest, command), encoding)
                    except Refusal as refusal:
                        self._broker.answer(channel, "ERROR", str(refusal), encoding)

    def _is_for_replies(self, channel: str) -> bool:
        return channel.startswith(self._broker.replies) and channel.isprintable()

    def close(self) -> None:
        self._broker.close()

    def _answer(self, contest: Contest, command: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        kind = str(command.get("type")).removeprefix(PREFIX)
        payload = command["payload"] if isinstance(command.get("payload"), dict) else {}
        key, ours = str(payload.get("instance_id", self._unnamed)), "token" in payload
        match kind:
            case "PING":
                return "PONG", {"task": contest.describe(payload["token"])} if ours else {}
            case "ENV_CREATE":
                if not ours and contest.is_open(self._unnamed):
                    raise Refusal(409, "Another client is being graded. Try again soon.")
                key = contest.open(payload.get("token"))
                self._unnamed = self._unnamed if ours else key
                reply = {"observation": contest.reset(key), "instance_id": key}
            case "ENV_RESET":
                observation = contest.reset(key)
                reply = {"observation": False if observation is None else observation}
            case "ENV_STEP":
                reply = contest.step(key, payload.get("action"))
            case "ENV_SUBMIT":
                result = contest.result(key)
                reply = {"mean_reward": result["score"], "simulation_rewards": result["returns"]}
            case _:
                raise Refusal(404, f"There is no command {kind[:40]!r}.")
        return f"{kind}_RESPONSE", reply
