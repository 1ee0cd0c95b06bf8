"""Soft Q-learning (arXiv 1702.08165), with the n-step returns of arXiv 1704.06440."""

from torch import Tensor

from competitor.learners.learner import View
from competitor.learners.soft_q import SoftQSettings
from competitor.learners.values import Tower, ValueLearner, taken
from competitor.memory.batches import Batches


class Soft(ValueLearner):
    """The policy is the softmax of its preferences, over the temperature."""

    def preferences(self, q: Tensor, observation: Tensor) -> Tensor:
        return q

    def target(self, batch: Batches, between: Batches | None) -> Tensor:
        target = batch.reward + batch.discount * self._values(batch.next_observation)[1]
        if between:  # each further step earns its entropy, whichever policy took it
            q, value = self._values(between.observation)
            entropy = between.discount * (value - taken(q, between.action))
            target += entropy.view(len(target), -1).sum(1)
        return target

    def _values(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        """The slow network's Q, and the state's soft value."""
        q, t = self.q(self.slow, observation), self.temperature
        return q, t * (self.preferences(q, observation) / t).logsumexp(1)


class SoftQ(Soft):
    def __init__(
        self, settings: SoftQSettings, inputs: int, actions: int, seed: int, device: str, view: View
    ) -> None:
        super().__init__(settings, Tower(settings, inputs, actions, view, seed), device)
        self.temperature = settings.temperature
