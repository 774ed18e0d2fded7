"""A callback that readies a model for new data: it calibrates the confidence, and notes what the target looks like."""

import torch
from torch import Tensor

from lab.data.domain import fixed_sample
from lab.data.loaders import Loader
from lab.models.model import Model
from lab.models.novelty import profile_of
from lab.models.reference import SAMPLES, Reference, expected_accuracy, unseen_share, vectors
from lab.training.state import Callback, State


def temperature_for(logits: Tensor, confidence: float) -> Tensor:
    """The temperature at which the top softmax score of (N, K) ``logits`` has the mean ``confidence``."""
    low, high = 0.25, 1024.0
    for _ in range(16):
        middle = (low * high) ** 0.5
        too_sure = (logits / middle).softmax(dim=1).amax(dim=1).mean() > confidence
        low, high = (middle, high) if too_sure else (low, middle)
    return torch.tensor(middle)


def _logits(model: Model, loader: Loader) -> Tensor:
    return torch.cat([model(x).cpu() for x in loader.clean(fixed_sample(len(loader), SAMPLES))])


class Calibration(Callback):
    """Temperature scaling (Guo and others), with the reference classifier's scores in place of the target's labels.

    It changes no weight and no prediction. A temperature that the method has set itself is kept, and so are the plain
    scores of a universal run, whose unknown classes the reference knows nothing of.
    """

    def on_phase_start(self, state: State) -> None:
        """An earlier phase's temperature does not fit the new weights."""
        state.model.extras.pop("temperature", None)

    @torch.no_grad()
    def on_phase_end(self, state: State) -> None:
        """Set the temperature and, after the last phase, the target's profile."""
        model, device = state.model, state.method.device
        if not state.config.universal and "reference" not in model.extras:
            model.extras["reference"] = self._chances(model.use("source"), state).to(device)
        model.use(state.method.statistics)
        if "reference" in model.extras and "temperature" not in model.extras:
            logits = _logits(model, state.data.target)
            accuracy = expected_accuracy(model.extras["reference"].cpu(), logits.argmax(dim=1))
            model.extras["temperature"] = temperature_for(logits, min(accuracy, 0.999)).to(device)
        if state.phase is state.phases[-1]:
            model.extras.pop("reference", None)
            profile = profile_of(vectors(model, state.data.target))
            model.extras |= {name: value.to(device) for name, value in profile.items()}

    @staticmethod
    def _chances(model: Model, state: State) -> Tensor:
        """The reference's scores for a sample of the target, raised as far as the network outdoes it on a large source.

        They are kept with the pre-trained model, so that a resumed run has them.
        """
        source, target = state.data.source, state.data.target
        assert source.labels is not None
        labels = source.labels.cpu()[fixed_sample(len(source), SAMPLES)]
        reference = Reference.fit(vectors(model, source), labels, model.classes, vectors(model, target))
        answers = _logits(model, source).argmax(dim=1)
        lead = float((answers == labels).float().mean()) - expected_accuracy(reference.source, answers)
        hedged = (reference.target + reference.adjusted) / 2  # since EM also takes a drift for a change of shares
        return hedged + max(0.0, lead) * unseen_share(len(source)) ** 2
