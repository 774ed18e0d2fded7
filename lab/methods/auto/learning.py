"""The run's one network learns what was decided, so that every view, prediction and export applies to it."""

import copy
from typing import Any, ClassVar

import torch
from torch import nn

from lab.config import Config
from lab.data.loaders import TrainingData
from lab.methods.auto.sample import Sample
from lab.methods.auto.vote import Decision
from lab.methods.base import Batch, Losses, Method
from lab.models.model import Model, Statistics

SOURCE_WEIGHT = 0.2  # enough to keep the classes that the target lacks, and too little to outvote it


def stay_unadapted(model: Model) -> None:
    """A run asks an adapted model for joint statistics, so put the source's under that name too."""
    model.statistics["joint"] = copy.deepcopy(model.statistics["source"])
    model.use("source")


class Deciding(Method):
    """A method that is made from a decision. That depends only on the pre-trained model, the data and the seed, so a
    resumed run comes to the same one."""

    statistics: ClassVar[Statistics] = "joint"

    def __init__(
        self, model: Model, config: Config, data: TrainingData, mixed: bool, sample: Sample, decision: Decision
    ) -> None:
        self.sample, self.decision = sample, decision
        super().__init__(model, config, data, mixed)

    def findings(self) -> dict[str, Any]:
        """What it did and why, each candidate's weight, and the target's class shares."""
        return self.decision.findings()


class Resting(Deciding):
    """Leaves the pre-trained model exactly as it is."""

    statistics = "source"
    uses_target = False

    def update(self, batch: Batch) -> Losses:
        """Measure the loss, for the learning curve, and take no step."""
        with torch.no_grad(), self.autocast():
            return {"classification": self.classification(batch, dropout=False)}

    def finish(self) -> None:
        """Keep the source's statistics."""
        stay_unadapted(self.model)


class Learning(Deciding):
    """Learns the decision's scores on the target (knowledge distillation), and keeps the old ones on the source."""

    uses_target = False  # it draws from the sample that was judged

    @torch.no_grad()
    def build(self) -> None:
        """Note both sets of scores. Images are augmented, so they cannot be overfitted, and keep their labels."""
        source, self.held = self.data.source, self.data.target.take(self.sample.positions)
        self.answers = nn.Buffer(torch.tensor(self.decision.scores, dtype=torch.float32), persistent=False)
        assert source.labels is not None
        answers = source.labels
        if source.preprocessing.features:
            answers = torch.cat([self.model.objective.outputs(self.model.use("source")(x)) for x in source.clean()])
        self.source_answers = nn.Buffer(answers, persistent=False)

    def losses(self, batch: Batch) -> Losses:
        """Cross-entropy against those scores."""
        assert batch.source_draw
        drawn = torch.randint(len(self.answers), (len(batch.source),), device=self.device)
        source, target = self.joint_logits(
            Batch(batch.source, batch.labels, self.held[drawn].view(self.config.augment))
        )
        loss = self.model.objective.loss
        return {
            "classification": SOURCE_WEIGHT * loss(source, self.source_answers[batch.source_draw.indices]),
            "vote": loss(target, self.answers[drawn]),
        }

    def finish(self) -> None:
        """Set the temperature, if the decision knows it."""
        if self.decision.temperature:
            self.model.extras["temperature"] = torch.tensor(self.decision.temperature, device=self.device)
