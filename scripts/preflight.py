"""Says what an install would lack before pip fails on it, or else prints pip's constraints.

The set-up scripts run it with the new environment's Python. It needs the standard library alone.
Usage: preflight.py [PACKAGE...]   or   preflight.py --extras [EXTRA...]
"""

import os
import platform
import re
import shlex
import shutil
import sys
import sysconfig
import tomllib
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]


def package(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement.strip())[0].lower().replace("_", "-")


def packages_of(extras: list[str]) -> set[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    known, found = project["optional-dependencies"], set()
    for extra in re.findall(r"[^\s,]+", " ".join(extras).lower()):
        if extra not in known:
            sys.exit(f"There is no extra {extra!r}. Choose from: {', '.join(known)}.")
        found |= set(map(package, known[extra]))
    return found


def constraints(packages: set[str]) -> str:
    """MyoSuite rules out some of the usual versions, for as long as it is installed."""
    files = ["constraints.txt", *["constraints-myo.txt"] * ("myosuite" in packages)]
    lines = [line for file in files for line in (ROOT / file).read_text().splitlines()]
    return "\n".join({package(line): line for line in lines if package(line)}.values())


def can_compile() -> bool:
    """PyBullet's source is C and C++."""
    headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    named = (os.environ.get(key) or sysconfig.get_config_var(key) or "cc" for key in ("CC", "CXX"))
    return headers and all(shutil.which(shlex.split(command)[0]) for command in named)


def check(missing: set[str], version: tuple[int, int], machine: str) -> None:
    """By the wheels that the pinned versions have."""
    python = "Python {}.{}".format(*version)
    anew = f"delete {sys.prefix}, and run this again with PYTHON=python3.11"
    if "opensim" in missing and version > (3, 13):
        sys.exit(
            f"OpenSim has no package for {python}, only for 3.11 to 3.13. Leave it out (the extras "
            f"`opensim` and `test` bring it), or {anew}."
        )
    if "opensim" in missing and machine == "aarch64":
        sys.exit(
            "OpenSim has no package for Linux on Arm. Leave out the extras `opensim` and `test`."
        )
    if "pybullet" in missing and (version, machine) != ((3, 11), "x86_64"):
        cause = f"PyBullet has no wheel for {python} on {machine}, so pip has to compile it"
        if not can_compile():
            sys.exit(
                f"{cause}. That needs a C++ compiler and Python's headers. On Debian or Ubuntu: "
                "sudo apt install build-essential python{}.{}-dev".format(*version)
                + f"\nOr {anew}, which needs neither." * (machine == "x86_64")
            )
        print(f"{cause}. That takes several minutes.", file=sys.stderr)


def main(words: list[str]) -> None:
    wanted = packages_of(words[1:]) if words[:1] == ["--extras"] else set(map(package, words))
    installed = {package(distribution.name or "") for distribution in distributions()}
    check((wanted | {"pybullet"}) - installed, sys.version_info[:2], platform.machine())
    print(constraints(wanted | installed))


if __name__ == "__main__":
    main(sys.argv[1:])
