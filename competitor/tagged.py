"""An env's arguments as JSON that reads back the same: with its tuples, arrays and number keys."""

from collections.abc import Mapping
from typing import Any

from competitor.errors import SettingsError


def tagged(value: Any) -> Any:
    if (
        type(value).__module__ == "numpy"
        and hasattr(value, "tolist")
        and value.dtype.kind in "biuf"
    ):
        return {"$array": value.tolist(), "dtype": value.dtype.name}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: tagged(inner) for key, inner in value.items()}
        return {"$items": [[tagged(part) for part in pair] for pair in value.items()]}
    if isinstance(value, list | tuple):
        items = [tagged(inner) for inner in value]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, str | int | float | None):
        return value
    raise SettingsError(
        f"The env's arguments cannot be stored: one is a {type(value).__name__}. Use numbers, "
        "text, arrays, tuples, lists and dicts, or give a factory such as `lambda: MyEnv(...)`."
    )


def untagged(value: Any) -> Any:
    if isinstance(value, list):
        return [untagged(inner) for inner in value]
    match value:
        case {"$tuple": items}:
            return tuple(untagged(items))
        case {"$items": pairs}:
            return dict(untagged(pairs))
        case {"$array": values, "dtype": dtype}:
            import numpy as np  # which `--help` does without

            return np.array(values, dtype)[()]
        case dict():
            return {key: untagged(inner) for key, inner in value.items()}
    return value
