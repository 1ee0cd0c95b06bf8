"""Finds OpenSim and the competitions' model files, or says how to get them."""

import importlib
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from envfarm.errors import EnvfarmError

PACKAGES = "opensim osim-rl"
FOLDER_VARIABLE = "COMPETITOR_OSIM_MODELS"


def import_opensim() -> Any:
    variables = dict(os.environ)
    try:
        opensim = importlib.import_module("opensim")
    except ImportError as error:
        raise EnvfarmError(
            f"This task needs OpenSim ({error}). Run `pip install {PACKAGES}`."
        ) from None
    finally:
        # For its visualiser's sake it overwrites LD_LIBRARY_PATH, which child processes may need.
        os.environ.update(variables)
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
    # Or it would write opensim.log into the working folder, and warn of every mesh that it lacks.
    opensim.Logger.removeFileSink()
    opensim.Logger.setLevelString("Error")
    return opensim


def model_file(name: str, model_dir: str | os.PathLike[str] | None = None) -> Path:
    """The file `name` in `model_dir`, or else in the variable's folder, or else in osim-rl."""
    if not isinstance(model_dir, str | os.PathLike | None):
        raise EnvfarmError(f"model_dir must be the path of a folder, not {model_dir!r}.")
    named = model_dir or os.environ.get(FOLDER_VARIABLE)
    folder = Path(named).expanduser().absolute() if named else _packaged_folder()
    if folder and (folder / name).is_file():
        return folder / name
    if named:
        raise EnvfarmError(
            f"There is no {name} in {folder}. Set {'model_dir' if model_dir else FOLDER_VARIABLE} "
            "to a copy of osim-rl's folder osim/models."
        )
    raise EnvfarmError(
        f"The model {name} was not found. Run `pip install osim-rl`, or name the folder that holds "
        f"it in {FOLDER_VARIABLE} or with `--env-arg model_dir=FOLDER`."
    )


def _packaged_folder() -> Path | None:
    spec = find_spec("osim")  # we want its data, and none of its code
    return Path(spec.origin).with_name("models") if spec and spec.origin else None
