"""Reads tokens: a contestant's own, and a grader's list of teams. No message quotes one."""

import csv
import os
from pathlib import Path

from competitor.errors import SettingsError

MAX_FILE_BYTES = 1 << 20
MAX_TOKEN_LENGTH = 4096
HIDDEN = "***"


def own_token(file: str | os.PathLike[str] | None, variable: str) -> str | None:
    """From the file if one is named, or else from the environment."""
    if file is None:
        lines, place = os.environ.get(variable, "").splitlines(), f"${variable}"
    else:
        lines, place = _lines(Path(file)), str(file)
    found = [line.strip() for line in lines if line.strip()]
    if not found and file is None:
        return None
    if len(found) != 1 or not _is_token(found[0]):
        raise SettingsError(
            f"{place} must hold one token and nothing else: "
            f"up to {MAX_TOKEN_LENGTH} ASCII characters, with no spaces."
        )
    return found[0]


def teams(path: Path) -> dict[str, str]:
    """Each token's team, from rows of `team,token`. A heading may give another order."""
    lines = _lines(path)
    delimiter = max(",;\t", key=lambda mark: sum(mark in line for line in lines))
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            [cells] = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        except csv.Error as error:
            raise SettingsError(f"{path}, line {number}: {error}. Write `team,token`.") from None
        cells = [cell.strip() for cell in cells]
        if any(cells) and not line.lstrip().startswith("#"):
            rows.append((number, cells))
    columns = ["team", "token"]
    for index, (_, cells) in enumerate(rows):
        if {"team", "token"} <= set(names := [cell.lower() for cell in cells]):
            columns, rows = names, rows[index + 1 :]
            break
    found: dict[str, str] = {}
    for number, cells in rows:
        row = dict(zip(columns, cells, strict=False))
        team, token = row.get("team", ""), row.get("token", "")
        if not (team and team.isprintable() and _is_token(token)) or any(cells[len(columns) :]):
            raise SettingsError(
                f"{path}, line {number}: write `team,token`. The team is printable text, "
                "and the token is ASCII with no spaces."
            )
        if found.setdefault(token, team) != team:
            raise SettingsError(f"{path}, line {number}: another team has that token. Change one.")
    if not found:
        raise SettingsError(f"{path} names no team. Write `team,token` on each line.")
    return found


def hide(text: str, token: str | None) -> str:
    return text.replace(token, HIDDEN) if token else text


def _is_token(text: str) -> bool:
    return 0 < len(text) <= MAX_TOKEN_LENGTH and all("!" <= letter <= "~" for letter in text)


def _lines(path: Path) -> list[str]:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise SettingsError(f"{path} is over 1 MB, too large for a file of tokens.")
        return data.decode("utf-8-sig").splitlines()
    except OSError as error:
        # Not by name: a token given in place of its file would be printed.
        raise SettingsError(
            f"Cannot read the token file: {error.strerror}. Check its path."
        ) from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
