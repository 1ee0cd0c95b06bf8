"""An OpenSim model, driven by muscle excitations one frame at a time."""

from pathlib import Path
from typing import Any

import numpy as np

from competitor.tasks.osim.install import import_opensim
from envfarm.errors import EnvfarmError, SimulatorFault

FRAME_SECONDS = 0.01
INTEGRATORS = {
    "merson": "IntegratorMethod_RungeKuttaMerson",
    "euler": "IntegratorMethod_SemiExplicitEuler2",
}


class Simulation:
    """`model` may be changed between episodes: `start` builds its equations anew."""

    def __init__(self, path: Path, integrator: str, accuracy: float) -> None:
        self.opensim = opensim = import_opensim()
        try:
            self.model = opensim.Model(str(path))
            self.state = self.model.initSystem()
        except RuntimeError as error:
            raise EnvfarmError(
                f"OpenSim cannot load {path}: {_one_line(error)} Use the file that osim-rl ships."
            ) from None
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
        self.state = self.model.initSystem()

    @property
    def running(self) -> bool:
        """Whether an episode has started, and its integration has not failed."""
        return self._manager is not None

    def start(self, equilibrate: bool) -> None:
        """Take the model's default pose. `equilibrate` balances each fibre against its tendon."""
        self._manager = None
        self.state = self.model.initSystem()
        # That replaced the controller's functions, and left the old ones dangling.
        functions = members(self._controller.get_ControlFunctions())
        self._excitations = list(map(self.opensim.Constant.safeDownCast, functions))
        # The first integration step sees these, so the last episode's must not linger.
        self._excite(np.ones(len(self.muscles)))
        if equilibrate:
            self.model.equilibrateMuscles(self.state)
        manager = self.opensim.Manager(self.model)
        manager.setIntegratorMethod(getattr(manager, INTEGRATORS[self.integrator]))
        manager.setIntegratorAccuracy(self.accuracy)
        # By default it keeps every state that it passes through.
        manager.setWriteToStorage(False)
        manager.setPerformAnalyses(False)
        manager.initialize(self.state)
        self._manager, self.frames = manager, 0

    def advance(self, excitations: np.ndarray) -> None:
        """Integrate for one frame. After a `SimulatorFault`, only `start` is of use."""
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

    def _excite(self, excitations: np.ndarray) -> None:
        for function, value in zip(self._excitations, excitations.tolist(), strict=True):
            function.setValue(value)

    def _fault(self, cause: str) -> SimulatorFault:
        self._manager = None
        return SimulatorFault(
            f"OpenSim could not integrate frame {self.frames + 1}. {cause} "
            f"If this is frequent, try another integrator_accuracy than {self.accuracy:g}."
        )


def members(collection: Any) -> list[Any]:
    """What one of OpenSim's sets holds, in order."""
    return [collection.get(index) for index in range(collection.getSize())]


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:600].rstrip(".") + "."
