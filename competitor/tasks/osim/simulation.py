"""An OpenSim model, driven by muscle excitations one frame at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from competitor.tasks.osim.engine import (
    BALL_DISSIPATION,
    FRAME_SECONDS,
    Ball,
    Figure,
    Probe,
    places_of,
)
from competitor.tasks.osim.install import import_opensim
from competitor.tasks.osim.state import coordinates_of, getters, members
from envfarm.errors import EnvfarmError, SimulatorFault

INTEGRATORS = {
    "merson": "IntegratorMethod_RungeKuttaMerson",
    "euler": "IntegratorMethod_SemiExplicitEuler2",
}


class Simulation:
    """An `Engine`. `model` may be changed between episodes: `start` builds its equations anew."""

    def __init__(
        self,
        path: Path,
        integrator: str,
        accuracy: float,
        balls: int = 0,
        soles: Sequence[str] = (),
    ) -> None:
        """`balls` is how many there will be, and `soles` the contact spheres that meet them."""
        self.opensim = opensim = import_opensim()
        self.model, self.state = load_model(path)
        self.muscles = {muscle.getName(): muscle for muscle in members(self.model.getMuscles())}
        controller = opensim.PrescribedController()
        for name, muscle in self.muscles.items():
            controller.addActuator(muscle)
            controller.prescribeControlForActuator(name, opensim.Constant(1.0))
        self.model.addController(controller)
        self._controller = controller
        self.integrator, self.accuracy = integrator, accuracy
        self._manager: Any = None
        self.frames = 0
        self.find_leaves()
        self.muscle_names = list(self.muscles)
        self._full_forces = [muscle.getMaxIsometricForce() for muscle in self.muscles.values()]
        self._shares = np.ones(len(self.muscles))
        limits = map(opensim.CoordinateLimitForce.safeDownCast, members(self.model.getForceSet()))
        self.limit_names = [limit.getName() for limit in limits if limit is not None]
        self._balls = [self._add_ball(f"obstacle_{i}", soles) for i in range(balls)]

    @property
    def running(self) -> bool:
        return self._manager is not None

    def find_leaves(self) -> None:
        """Makes parts that were added to `model` known to `probe`."""
        if not self.running:
            self.state = self.model.initSystem()
        self._getters = dict(getters(self.model))
        self.leaves = list(self._getters)

    def _add_ball(self, name: str, soles: Sequence[str]) -> tuple[Any, Any]:
        opensim, model = self.opensim, self.model
        ball = opensim.ContactSphere(0.1, opensim.Vec3(0), model.getGround(), name)
        model.addContactGeometry(ball)
        contact = opensim.HuntCrossleyForce()
        contact.setName(f"{name}_contact")
        for geometry in (name, *soles):
            contact.addGeometry(geometry)
        contact.setDissipation(BALL_DISSIPATION)
        contact.setStaticFriction(0)
        contact.setDynamicFriction(0)
        contact.setViscousFriction(0)
        model.addForce(contact)
        return ball, contact

    def place_balls(self, balls: Sequence[Ball]) -> None:
        for (sphere, contact), ball in zip(self._balls, balls, strict=True):
            sphere.set_location(self.opensim.Vec3(ball.x, ball.y, 0))
            sphere.setRadius(ball.radius)
            contact.setStiffness(ball.stiffness)

    def set_strengths(self, shares: np.ndarray) -> None:
        for index in np.flatnonzero(shares != self._shares):  # the rest may have been edited
            muscle = self.muscles[self.muscle_names[index]]
            muscle.setMaxIsometricForce(self._full_forces[index] * shares[index])
        self._shares = shares.copy()

    def start(self, equilibrate: bool) -> None:
        self._manager = None
        self.state = self.model.initSystem()
        # That replaced the controller's functions, and left the old ones dangling.
        functions = members(self._controller.get_ControlFunctions())
        self._excitations = list(map(self.opensim.Constant.safeDownCast, functions))
        # The first integration step sees these, so the last episode's must not linger.
        self._excite(np.ones(len(self.muscles)))
        if equilibrate:
            self.model.equilibrateMuscles(self.state)
        self._integrate_afresh()
        self.frames = 0

    def _integrate_afresh(self) -> None:
        manager = self.opensim.Manager(self.model)
        manager.setIntegratorMethod(getattr(manager, INTEGRATORS[self.integrator]))
        manager.setIntegratorAccuracy(self.accuracy)
        # By default it keeps every state that it passes through.
        manager.setWriteToStorage(False)
        manager.setPerformAnalyses(False)
        manager.initialize(self.state)
        self._manager = manager

    def advance(self, excitations: np.ndarray) -> None:
        self._excite(excitations)
        end = (self.frames + 1) * FRAME_SECONDS
        try:
            self.state = self._manager.integrate(end)
        except RuntimeError as error:
            raise self._fault(_one_line(error)) from None
        # OpenSim reports some failures only to its log.
        if self.state.getTime() < end - FRAME_SECONDS / 2:
            raise self._fault("It stopped short.")
        if not np.isfinite(self.state.getY().to_numpy()).all():
            raise self._fault("The state is not finite.")
        self.frames += 1

    def push(self, joint: str, changes: np.ndarray) -> None:
        self.state = state = self.opensim.State(self.state)  # the old one is the manager's
        coordinates = coordinates_of(self.model.getJointSet().get(joint))
        for coordinate, change in zip(coordinates, changes, strict=True):
            if not coordinate.getDefaultLocked():
                coordinate.setSpeedValue(state, coordinate.getSpeedValue(state) + change)
        self._integrate_afresh()

    def probe(self, names: Sequence[str]) -> Probe:
        wanted = set(names)
        leaves = [leaf for leaf in self.leaves if not wanted.isdisjoint(leaf.names())]
        places, reads = places_of(names, leaves), [self._getters[leaf] for leaf in leaves]
        # Accelerations and most forces cost one more evaluation of the dynamics.
        forces = {leaf.path[1] for leaf in leaves if leaf.path[0] == "forces"}
        dynamic = forces.difference(self.limit_names) or any("_acc" in name for name in names)
        realize = self.model.realizeAcceleration if dynamic else self.model.realizeVelocity

        def probe() -> np.ndarray:
            state = self.state
            realize(state)
            return np.array([value for read in reads for value in read(state)])[places]

        return probe

    def figure(self) -> Figure:
        opensim, model, state = self.opensim, self.model, self.state
        bodies = {
            body.getName(): body.getPositionInGround(state).to_numpy()
            for body in members(model.getBodySet())
        }
        soles = {}
        for geometry in members(model.getContactGeometrySet()):
            if sphere := opensim.ContactSphere.safeDownCast(geometry):
                x, y, z = sphere.get_location().to_numpy()
                under = opensim.Vec3(x, y - sphere.getRadius(), z)
                place = sphere.getFrame().findStationLocationInGround(state, under)
                soles[sphere.getName()] = place.to_numpy()
        muscles = {}
        for name, muscle in self.muscles.items():
            path = members(muscle.getGeometryPath().getCurrentPath(state))
            points = np.array([point.getLocationInGround(state).to_numpy() for point in path])
            muscles[name] = muscle.getActivation(state), points
        return Figure(bodies, soles, muscles)

    def _excite(self, excitations: np.ndarray) -> None:
        for function, value in zip(self._excitations, excitations.tolist(), strict=True):
            function.setValue(value)

    def _fault(self, cause: str) -> SimulatorFault:
        self._manager = None
        return SimulatorFault(
            f"OpenSim could not integrate frame {self.frames + 1}. {cause} "
            f"If this is frequent, try another integrator_accuracy than {self.accuracy:g}."
        )


def load_model(path: Path) -> tuple[Any, Any]:
    """The model, and its default state."""
    try:
        model = import_opensim().Model(str(path))
        return model, model.initSystem()
    except RuntimeError as error:
        raise EnvfarmError(
            f"OpenSim cannot load {path}: {_one_line(error)} Use the file that osim-rl ships."
        ) from None


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:600].rstrip(".") + "."
