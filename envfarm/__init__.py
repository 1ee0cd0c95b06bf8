"""Simulations as a service: `Farmer` leases them from farms, `fastenv` makes them cheap to use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from envfarm.errors import (
    EnvfarmError,
    FarmDraining,
    FarmUnreachable,
    KeyRefused,
    Mismatch,
    NeverStarts,
    SimulatorFault,
    UnknownEnv,
)
from envfarm.moved import Forwarder, into

if TYPE_CHECKING:
    from envfarm.client.farmer import Farmer
    from envfarm.envs.fast import fastenv
    from envfarm.envs.layout import LayoutError

__all__ = [
    "EnvfarmError",
    "FarmDraining",
    "FarmUnreachable",
    "Farmer",
    "KeyRefused",
    "LayoutError",
    "Mismatch",
    "NeverStarts",
    "SimulatorFault",
    "UnknownEnv",
    "fastenv",
]

# Imported on first use, so that `--help` and the NumPy-only stages load neither Gymnasium nor Pyro.
_LATE = {
    "Farmer": "envfarm.client.farmer",
    "fastenv": "envfarm.envs.fast",
    "LayoutError": "envfarm.envs.layout",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'envfarm' has no attribute {name!r}")
    return getattr(import_module(_LATE[name]), name)


MOVES = into(
    "envfarm",
    "envfarm",
    client="farmer lease squad vector",
    envs="actions bullet catalogue fast ids layout simulator skip spaces views",
    net="address farmlist fingerprint keys stream tls transport wire",
    server="farm orders pool process session slot tally wear worker",
)
Forwarder(MOVES)
