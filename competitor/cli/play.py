"""Watch an agent in the simulator's window, or film it."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from competitor.cli.options import add_agent, add_look_ahead, add_opponent, keywords
from competitor.errors import CompetitorError
from competitor.figures import short
from envfarm.commandline import between
from envfarm.envs.display import MOST_PIXELS, VIEW, has_display, with_advice
from envfarm.errors import SimulatorFault

_OFFER = "To film it without a display, add `--video agent.mp4` (or .gif)."


def add_options(parser: ArgumentParser) -> None:
    add_agent(parser)
    add_look_ahead(parser)
    add_opponent(parser)
    add = parser.add_argument
    add("--video", type=Path, metavar="FILE", help="write an .mp4 or a .gif; needs no display")
    add("--camera", metavar="NAME|N", help="the film's, if the env has several; -1 is the free one")
    add("--size", type=_size, metavar="WxH", help="the film's, in pixels (default: the env's own)")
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


def _size(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"([0-9]{1,5}) ?[x,] ?([0-9]{1,5})", text.strip().lower()):
        width, height = map(int, match.groups())
        if min(width, height) >= 2 and max(width, height) <= MOST_PIXELS:
            return width, height
    raise ArgumentTypeError(
        f"must be such as 640x480, each from 2 to {MOST_PIXELS}, not {text:.40}"
    )


def run(arguments: Namespace) -> None:
    from competitor.evaluation.arena import open_to_watch
    from competitor.evaluation.contenders import contender, seats_against, seeds_for
    from competitor.runs.choice import choose, labelled
    from competitor.video import Video
    from envfarm.envs.simulator import frame_rate

    a = arguments
    choice = choose(a.source, a.pick, a.env, keywords(a)["env_args"])
    agent = choice.agent.repeating(a.action_repeat).looking_ahead(a.look_ahead, choice.task)
    who = contender(a.opponent) if a.opponent else None
    video = Video(a.video, a.size) if a.video else None
    if a.camera or a.size:
        if not video:
            raise CompetitorError("--camera and --size are for a film. Add `--video agent.mp4`.")
        view = {VIEW: {"camera": a.camera, "size": a.size}}
        choice = choice._replace(task=replace(choice.task, args=choice.task.args | view))
    if not video and not has_display():
        raise CompetitorError(f"There is no display to open the simulator's window on. {_OFFER}")
    print(f"Took {labelled(choice.label, a.look_ahead)}.", flush=True)
    try:
        with (
            open_to_watch(choice, "rgb_array" if video else "human", who) as env,
            video or nullcontext(),
        ):
            rate = frame_rate(env) * a.speed
            for seed in seeds_for(seats_against(who, env) if who else [0, 1], a.seed, a.episodes):
                episode = agent.play(
                    env,
                    realtime=not video,
                    noise_level=a.noise_level,
                    speed=a.speed,
                    seed=seed,
                    on_step=(lambda: video.frame(env.render, rate)) if video else None,
                )
                end = "lasted" if env.game or episode.end == "timed out" else f"{episode.end} after"
                print(
                    f"Seed {seed}: return {short(episode.reward)}; {end} {episode.length} frames."
                )
    except SimulatorFault as fault:
        if video:
            raise CompetitorError(
                f"The env could not be filmed. {with_advice(str(fault))}"
            ) from None
        raise CompetitorError(f"The window closed, or could not open. {fault}\n{_OFFER}") from None
    if video:
        print(f"Wrote {a.video}.")
