"""What `up` and `down` report of each machine."""

from contextlib import closing
from typing import Any, NamedTuple

from envfarm.errors import EnvfarmError
from envfarm.net.address import Address
from envfarm.net.transport import Connection
from envfarm.server.farm import versions


class Outcome(NamedTuple):
    farm: str
    did: str  # "failed", or what was done
    detail: str = ""


def check(farm: Address, key: bytes, serving: dict[str, Any]) -> Outcome:
    """The outcome for a farm that says it is `serving`, once we have reached it from here."""
    try:
        with closing(Connection(farm, key)):
            pass
    except EnvfarmError as error:
        cause = str(error).partition(". Check")[0].rstrip(".")
        fix = f"It is up, so open port {farm.port} in its firewall, or list another address."
        return Outcome(str(farm), "failed", f"{cause}. {fix}")
    ours, theirs = versions(), serving["versions"]
    notes = [
        f"; {name} is {theirs.get(name, 'missing')} there and {ours[name]} here"
        for name in ("competitor", "gymnasium")
        if name in ours and theirs.get(name) != ours[name]
    ]
    detail = f"capacity {serving['capacity']}, Python {theirs['python']}{''.join(notes)}"
    return Outcome(str(farm), serving["did"], detail)
