"""`--group`: one of the policy's outputs drives several of the env's actions."""

from collections.abc import Sequence

from competitor.errors import SettingsError
from competitor.rollout.patterns import matching


def grouped(texts: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """For each action, which output drives it.

    An action joins the first group that names it. Those left keep an output each, after the groups.
    """
    outputs: dict[int, int] = {}
    for place, text in enumerate(texts):
        patterns = text.replace(",", " ").split()
        named = {i for one in patterns for i in matching("--group", one, names, "action")}
        if not (new := named - outputs.keys()):
            raise SettingsError(
                f"--group {text!r} names no action that an earlier group has not taken. "
                "Leave it out, or put it first."
            )
        outputs |= dict.fromkeys(new, place)
    alone = [i for i in range(len(names)) if i not in outputs]
    outputs |= {i: place for place, i in enumerate(alone, len(texts))}
    return [outputs[i] for i in range(len(names))] if texts else None


def action_names(own: Sequence[str], count: int) -> Sequence[str]:
    """An env's `own` are not those of a wrapper that takes more actions, or fewer."""
    return own if len(own) == count else [f"action[{i}]" for i in range(count)]
