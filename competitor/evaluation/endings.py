"""Films how the worst of a recording's episodes ended, by playing their actions again."""

from typing import Any

import numpy as np

from competitor.errors import CompetitorError
from competitor.evaluation.arena import open_to_watch
from competitor.rollout.opponents import Opponent
from competitor.runs.choice import Choice
from competitor.runs.recording import FILM_SECONDS, Recording, write_npz
from competitor.video import Video
from envfarm.client.lease import LeasedEnv
from envfarm.envs.arrays import picture
from envfarm.envs.display import with_advice
from envfarm.errors import EnvfarmError

STILLS = 6
MOST_PIXELS = 400  # along a still's longer side


def film(recording: Recording, choice: Choice, opponent: Opponent | None = None) -> None:
    """Gives each a `film`: the frames that it shows, or else words on why there is none."""
    worst = recording.worst()
    try:
        with open_to_watch(choice, "rgb_array", opponent) as env:
            for episode in worst:
                episode["film"] = _film(env, recording, episode)
    except (CompetitorError, EnvfarmError, ValueError) as error:
        for episode in worst:
            episode.setdefault("film", with_advice(str(error).partition("\n")[0]))


def _film(env: LeasedEnv, recording: Recording, episode: dict[str, Any]) -> list[int] | str:
    arrays, pipeline, rate = recording.arrays(episode), recording.pipeline, recording.frame_rate
    decisions = np.repeat(arrays["decisions"], arrays["frames"], axis=0)
    last = len(decisions)
    first = max(last - max(round(FILM_SECONDS * rate), 1), 0)
    # Each still stands for an equal stretch, and is taken at its end.
    wanted = np.unique(np.ceil(np.linspace(first, last, STILLS + 1)[1:]).astype(int))
    stills: list[np.ndarray] = []
    observation, _ = env.reset(seed=episode["seed"])
    with Video(recording.file(episode, "mp4")) as video:
        for frame, decision in enumerate(decisions, 1):
            observation, _, terminated, truncated, _ = env.step(pipeline.scale(decision))
            if frame > first:
                video.frame(env.render, rate)
            if frame in wanted:
                drawn = picture(env.render())
                stride = -(-max(drawn.shape[:2]) // MOST_PIXELS)
                like = stills[0] if stills else drawn[::stride, ::stride]
                stills.append(picture(drawn, (*like.shape[:2], 3)))
            if terminated or truncated:
                break
    seen = pipeline.layout.flatten(observation)
    if frame < last or not np.allclose(seen, arrays["observations"][-1], 1e-3, 1e-3):
        recording.file(episode, "mp4").unlink(missing_ok=True)
        return "The same seed and actions gave another episode."
    write_npz(recording.file(episode, "stills.npz"), {"pictures": stills, "frames": wanted})
    return [first, last]
