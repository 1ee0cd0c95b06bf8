"""Measures the twin against OpenSim: CPU time for a frame, and the error in the joints' angles.

Every engine plays the same actions. With `--agent`, they include that agent's, from states that it
reaches on the twin at full speed. It needs the extra `opensim`.
"""

import json
import time
from pathlib import Path
from typing import Any

import gymnasium
import measuring
import numpy as np

import competitor
import competitor.tasks
from competitor.tasks.osim.twin.simulation import Twin
from envfarm import fastenv
from envfarm.envs import catalogue

RUN, _, ARM = TASKS = "OsimRun-v0", "OsimProsthetics-v0", "OsimArm-v0"
ENGINES: dict[str, dict[str, Any]] = {
    "default": {},
    "quick": {"integrator": "euler", "integrator_accuracy": 0.05},
    "twin": {"engine": "twin"},
    "coarse": {"engine": "twin", "substeps": 6},
}
TWINS = "twin", "coarse"
ANGLES = [f"joint_pos.{joint}_{side}[0]" for joint in ("hip", "knee", "ankle") for side in "rl"]
ARM_ANGLES = ["joint_pos.r_shoulder[0]", "joint_pos.r_elbow[0]"]
EPISODES = 5
HELD = 4  # frames for each random action
TWIN_REPEATS = 20  # of its episodes, which are otherwise too short to time
CHECKED = (10, 30, 60)  # frames
STRIDE_FRAMES = 32


def random_actions(size: int, seed: int, frames: int) -> np.ndarray:
    """In [-1, 1]."""
    held = np.random.default_rng(seed).uniform(-1, 1, (frames // HELD, size))
    return held.repeat(HELD, 0).astype(np.float32)


def speeds(task: str, skip: int) -> dict[str, float]:
    """Through `fastenv`, with resets. The engines take turns, so that they meet the same load."""
    envs = {name: fastenv(catalogue.make(task, args)[0], skip) for name, args in ENGINES.items()}
    seconds, frames = dict.fromkeys(envs, 0.0), dict.fromkeys(envs, 0)
    for seed in range(EPISODES):
        for name, env in envs.items():
            most = CHECKED[-1] if task == ARM else 1000  # later, OpenSim's arm often stalls
            actions = random_actions(env.action_space.shape[0], seed, most)[::skip]
            start = time.process_time()
            for _ in range(TWIN_REPEATS if name in TWINS else 1):
                env.reset(seed=seed)
                for action in actions:
                    _, _, fell, out_of_time, info = env.step(action)
                    frames[name] += info["frames"]
                    if fell or out_of_time:
                        break
            seconds[name] += time.process_time() - start
    each = {name: 1000 * seconds[name] / frames[name] for name in envs}
    figures = {f"{name}_ms": round(ms, 3) for name, ms in each.items()}
    return figures | {f"{name}_times_faster": round(each["default"] / each[name]) for name in TWINS}


def course(engine: Any, actions: Any, names: list[str] = ANGLES) -> np.ndarray:
    angles, rows = engine.probe(names), []
    for action in actions:
        engine.advance(action)
        rows.append(angles())
    return np.degrees(rows)


def misses(courses: dict[str, list[np.ndarray]], frames: tuple[int, ...]) -> dict[str, Any]:
    """The mean degrees off the default integrator, at each of those frames."""
    default, rows = np.array(courses["default"]), np.subtract(frames, 1)
    return {
        name: np.abs(courses[name] - default).mean((0, 2))[rows].round(3).tolist()
        for name in ("quick", *TWINS)
    }


def errors(task: str) -> dict[str, Any]:
    courses: dict[str, list[np.ndarray]] = {name: [] for name in ENGINES}
    for name, args in ENGINES.items():
        env: Any = gymnasium.make(task, **args).unwrapped
        for seed in range(EPISODES):
            env.reset(seed=seed)
            actions = (random_actions(len(env.action_names), seed, CHECKED[-1]) + 1) / 2
            angles = ARM_ANGLES if task == ARM else ANGLES
            courses[name].append(course(env.simulation, actions, angles))
    return misses(courses, CHECKED)


def record_stride(source: str, after: int) -> dict[str, Any]:
    """The state that an agent reaches on level ground after some frames, and its next actions."""
    agent, env = competitor.load(source), gymnasium.make(RUN, engine="twin", difficulty=0)
    twin: Twin = env.unwrapped.simulation  # type: ignore[attr-defined]
    free, muscles, held = twin.blueprint.free, len(twin.muscle_names), agent.pipeline.skip
    observation, actions = env.reset(seed=0)[0], []
    agent.reset()
    for frame in range(after + STRIDE_FRAMES):
        if frame == after:
            sizes = {"position": free, "speed": free, "activation": muscles, "fibre": muscles}
            state = {key: twin.state[key][:size].round(6).tolist() for key, size in sizes.items()}
        actions.append(agent.act(observation))
        observation = env.step(actions[-1])[0]
    return {
        "state": {"names": twin.blueprint.coordinates[:free], **state},
        "held": held,
        "actions": np.array(actions[after::held], float).round(3).tolist(),
    }


def impose(engine: Any, names: list[str], **state: list[float]) -> None:
    if isinstance(engine, Twin):
        for key, values in state.items():
            engine.state[key][: len(values)] = values
        return
    for name, value, rate in zip(names, state["position"], state["speed"], strict=True):
        engine.model.getCoordinateSet().get(name).setValue(engine.state, value, False)
        engine.model.getCoordinateSet().get(name).setSpeedValue(engine.state, rate)
    for index, muscle in enumerate(engine.muscles.values()):
        muscle.setStateVariableValue(engine.state, "activation", state["activation"][index])
        muscle.setStateVariableValue(engine.state, "fiber_length", state["fibre"][index])
    engine.push("ground_pelvis", np.zeros(3))  # so that it integrates from here


def running(source: str) -> dict[str, Any]:
    strides = [record_stride(source, 300 + 60 * index) for index in range(EPISODES)]
    courses: dict[str, list[np.ndarray]] = {name: [] for name in ENGINES}
    figures = {}
    for name, args in ENGINES.items():
        env: Any = gymnasium.make(RUN, difficulty=0, **args).unwrapped
        seconds = 0.0
        for stride in strides:
            env.reset(seed=0)
            env.simulation.advance(np.zeros(len(env.action_names)))  # the first frame is special
            impose(env.simulation, **stride["state"])
            start = time.process_time()
            actions = np.repeat(stride["actions"], stride["held"], 0)
            courses[name].append(course(env.simulation, actions))
            seconds += time.process_time() - start
        figures[f"{name}_ms"] = round(1000 * seconds / EPISODES / STRIDE_FRAMES, 3)
    return figures | misses(courses, CHECKED[:2])


def main() -> None:
    parser = measuring.parser(__doc__, "twin")
    parser.add_argument("--agent", metavar="RUN|AGENT", help=f"one that runs on {RUN}")
    parser.add_argument("--stride", type=Path, help="only write a stride of it here, for the tests")
    options = parser.parse_args()
    if options.stride:
        if not options.agent:
            parser.error("--stride needs --agent")
        options.stride.write_text(json.dumps(record_stride(options.agent, 400)) + "\n")
        return
    results = measuring.Results(options.out)
    for task in TASKS:
        for skip in (1, HELD):
            results.once(f"{task}, speed, skip {skip}", speeds, task, skip)
        results.once(f"{task}, degrees off at frames {CHECKED}", errors, task)
    if options.agent:
        results.once(f"{options.agent}, degrees off at {CHECKED[:2]}", running, options.agent)


if __name__ == "__main__":
    main()
