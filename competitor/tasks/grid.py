"""A family of grid worlds: one maze, with the goal in any of the far room's cells."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from envfarm.errors import EnvfarmError

# An episode starts at an S. The tasks' goals are the digits.
MAZES = {
    "corridor": (
        "###############",
        "#SS#.....#0..1#",
        "#SS#.###.#.45.#",
        "#SS..###...67.#",
        "##########2..3#",
        "###############",
    ),
    "room": ("######", "#0SS1#", "#S#SS#", "#2SS3#", "######"),
}
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
STEP, BUMP, GOAL = -0.1, -0.5, 1.0  # rewards
_CELL = 4  # pixels


class Grid(gymnasium.Env[Any, Any]):
    """The observation is the agent's cell, and does not show the goal."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012
    action_names = ("up", "right", "down", "left")

    def __init__(
        self, goal: int = 0, maze: str = "corridor", render_mode: str | None = None
    ) -> None:
        if not isinstance(maze, str) or maze not in MAZES:
            raise EnvfarmError(f"maze must be {' or '.join(MAZES)}, not {maze!r}.")
        self._marks = np.array([list(row) for row in MAZES[maze]])
        self.cells = [tuple(cell) for cell in np.argwhere(self._marks != "#").tolist()]
        goals = sorted(str(mark) for mark in self._marks.ravel() if mark.isdigit())
        if str(goal) not in goals:
            raise EnvfarmError(f"goal must be from 0 to {goals[-1]} in this maze, not {goal!r}.")
        [self.goal] = self._marked(str(goal))
        self.observation_space = spaces.Discrete(len(self.cells))
        self.action_space = spaces.Discrete(len(MOVES))
        self.render_mode = render_mode
        self._place = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._place = int(self.np_random.choice(self._marked("S")))
        return self._place, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        (row, column), (down, across) = self.cells[self._place], MOVES[action]
        wanted = row + down, column + across
        if bumped := wanted not in self.cells:
            wanted = row, column
        self._place = self.cells.index(wanted)
        there = self._place == self.goal
        reward = GOAL if there else BUMP if bumped else STEP
        return self._place, reward, there, False, {"solved": there}

    def render(self) -> Any:
        picture = np.zeros((*self._marks.shape, 3), np.uint8)
        picture[self._marks == "#"] = 60, 60, 70
        picture[self.cells[self.goal]] = 40, 180, 80
        picture[self.cells[self._place]] = 255, 255, 255
        return picture.repeat(_CELL, 0).repeat(_CELL, 1)

    def _marked(self, mark: str) -> list[int]:
        return [i for i, cell in enumerate(self.cells) if self._marks[cell] == mark]
