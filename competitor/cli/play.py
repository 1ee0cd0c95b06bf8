"""Watch an agent in the simulator's window, or film it."""

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path

from competitor.cli.options import add_agent, keywords
from competitor.errors import CompetitorError
from competitor.figures import short
from envfarm.commandline import between
from envfarm.errors import SimulatorFault

_OFFER = "To film it without a display, add `--video agent.mp4` (or .gif)."


def add_options(parser: ArgumentParser) -> None:
    add_agent(parser)
    add = parser.add_argument
    add("--video", type=Path, metavar="FILE", help="write an .mp4 or a .gif; needs no display")
    add("--episodes", type=between(int, 1, 10**6), default=1, metavar="N", help="(default: 1)")
    add(
        "--speed",
        type=between(float, 0.01, 1000),
        default=1.0,
        metavar="X",
        help="times real time (default: 1)",
    )
    add(
        "--noise-level",
        type=between(float, 0, 10),
        default=0.0,
        metavar="X",
        help="deviation of the noise on actions, whose range is -1 to 1 (default: 0)",
    )


def run(arguments: Namespace) -> None:
    from competitor.evaluation.arena import open_to_watch
    from competitor.runs.choice import choose
    from competitor.video import Video
    from envfarm.envs.simulator import frame_rate

    a = arguments
    choice = choose(a.source, a.pick, a.env, keywords(a)["env_args"])
    video = Video(a.video) if a.video else None
    displays = ("DISPLAY", "WAYLAND_DISPLAY")
    if not video and sys.platform == "linux" and not any(map(os.environ.get, displays)):
        raise CompetitorError(f"There is no display to open the simulator's window on. {_OFFER}")
    print(f"Took {choice.label}.", flush=True)
    try:
        with (
            open_to_watch(choice, "rgb_array" if video else "human") as env,
            video or nullcontext(),
        ):
            rate = frame_rate(env) * a.speed
            for seed in range(a.seed, a.seed + a.episodes):
                episode = choice.agent.play(
                    env,
                    realtime=not video,
                    noise_level=a.noise_level,
                    speed=a.speed,
                    seed=seed,
                    action_repeat=a.action_repeat,
                    on_step=(lambda: video.frame(env.render, rate)) if video else None,
                )
                end = "lasted" if episode.end == "timed out" else f"{episode.end} after"
                print(
                    f"Seed {seed}: return {short(episode.reward)}; {end} {episode.length} frames."
                )
    except SimulatorFault as fault:
        if video:
            raise CompetitorError(f"The env could not be filmed. {fault}") from None
        raise CompetitorError(f"The window closed, or could not open. {fault} {_OFFER}") from None
    if video:
        print(f"Wrote {a.video}.")
