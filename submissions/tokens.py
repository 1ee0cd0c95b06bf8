"""Reads tokens: a contestant's own, and a grader's list of teams. No message quotes one."""

import csv
import os
import re
from pathlib import Path

from competitor.errors import SettingsError

MAX_FILE_BYTES = 1 << 20
MAX_TOKEN_LENGTH = 4096
HIDDEN = "***"

# What a heading may call each column, the likeliest first.
_OWNER = "(team|group|participant|contestant|entrant|player|student|user|member|login)s?"
_TEAM = ("teams? ?names?", "teams?", f"({_OWNER} ?)?names?", _OWNER, f"({_OWNER} ?)?ids?")
_KIND = f"(({_OWNER}|api|access|auth|secret|submission|grader|osim) ?)?"
_TOKEN = (f"{_KIND}tokens?", f"{_KIND}(key|secret|pass(word|code|phrase)?|code|pin|credential)s?")

Row = tuple[int, list[str]]  # a line's number, and its cells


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
    """Each token's team, from rows of `team,token`. A heading may give other columns."""
    rows = _rows(path)
    first = next((index for index, (_, cells) in enumerate(rows) if _heading(cells)), None)
    if first is not None:
        for number, cells in rows[:first]:
            if len(cells) > 1 and cells[0] and _is_token(cells[1]):
                raise SettingsError(
                    f"{path}, line {number} is above the heading on line {rows[first][0]}. "
                    "Move it below if it is a team, or else start it with #."
                )
    team_at, token_at, width = 0, 1, 2
    found: dict[str, str] = {}
    for number, cells in rows[first:]:
        if heading := _heading(cells):
            team_at, token_at, width = *heading, len(cells)
            continue
        cells = cells + [""] * width
        team, token = cells[team_at], cells[token_at]
        if re.fullmatch(r"(grand |sub)?totals?|sum|count", _words(team or cells[0])) and (
            re.fullmatch("[0-9]{0,5}", token)
        ):
            continue
        if not (team and team.isprintable() and _is_token(token)) or any(cells[width:]):
            raise SettingsError(
                f"{path}, line {number}: write `team,token`. The team is printable text, "
                "and the token is ASCII with no spaces."
            )
        if found.setdefault(token, team) != team:
            raise SettingsError(f"{path}, line {number}: another team has that token. Change one.")
    if not found:
        raise SettingsError(f"{path} names no team. Write `team,token` on each line.")
    if first is None and _may_be_headed(found):
        raise SettingsError(
            f"{path}, line {rows[0][0]} may be a heading or a team. Replace it with `team,token` "
            "if it is a heading, or else put that line above it."
        )
    return found


def _rows(path: Path) -> list[Row]:
    """Without comments, blank rows, and rules such as `---,---`."""
    lines = _lines(path)
    delimiter = max(",;\t", key=lambda mark: sum(mark in line for line in lines))
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            [cells] = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        except csv.Error as error:
            raise SettingsError(f"{path}, line {number}: {error}. Write `team,token`.") from None
        cells = [cell.strip() for cell in cells]
        if "".join(cells).strip("-=") and not line.lstrip().startswith("#"):
            rows.append((number, cells))
    return rows


def _words(cell: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", cell.partition("(")[0].lower()))


def _column(cells: list[str], names: tuple[str, ...]) -> int | None:
    words = [_words(cell) for cell in cells]
    places = (i for name in names for i, word in enumerate(words) if re.fullmatch(name, word))
    return next(places, None)


def _heading(cells: list[str]) -> tuple[int, int] | None:
    """The team's column and the token's, if this row is a heading."""
    if (token := _column(cells, _TOKEN)) is None:
        return None
    if (team := _column(cells, _TEAM)) is not None:
        return team, token
    others = [i for i, cell in enumerate(cells) if cell and i != token]
    return (others[0], token) if len(others) == 1 and "token" in cells[token].lower() else None


def _may_be_headed(found: dict[str, str]) -> bool:
    """Whether the first token reads as a column's name that we do not know, in any language."""
    first, *others = found
    is_word = re.compile(r"[A-Z]?[a-z]{1,19}(_[a-z]+)*|[A-Z_]{2,20}").fullmatch
    if not others:
        return bool(is_word(first)) and _column([found[first]], _TEAM) is not None
    named = _column([found[first], first], _TEAM + _TOKEN) is not None
    return bool(is_word(first)) and (named or not any(map(is_word, others)))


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
