"""Auto: the default on a user's data. ``docs/auto.md`` says how it decides."""

from lab.config import Config
from lab.data.loaders import TrainingData
from lab.methods.auto import images
from lab.methods.auto.learning import Learning, Resting
from lab.methods.auto.plain import Imitation
from lab.methods.auto.sample import gather
from lab.methods.auto.taught import teach
from lab.methods.auto.vote import vote
from lab.methods.base import Method, Phase
from lab.methods.muda_plus import MudaPlus
from lab.methods.recipes import RecipeChange
from lab.models.model import Model


class Auto(Method):
    """Tests several ways to adapt, and goes only as far as the evidence does."""

    name = "auto"
    statistics = "joint"
    teachable = True
    recipes = MudaPlus.recipes | {"table": RecipeChange({"lr": 2e-3})}

    def __new__(cls, model: Model, config: Config, data: TrainingData, mixed: bool = False) -> Method:  # type: ignore[misc]
        """Decide, from the pre-trained ``model``, and give the method that carries the decision out."""
        if data.target.device.type == "meta":  # the check for stray CPU tensors has no values to decide on
            return MudaPlus(model, config, data, mixed)
        sample, more = gather(model, config, data), []
        if not data.target.preprocessing.features:
            more = [proposal := images.propose(model, data, sample)]
            if proposal.votes:
                return images.SelfTraining(model, config, data, mixed, sample, images.accepted(proposal, sample))
        decision = vote(sample.trial, *more)
        decision = teach(sample.trial, decision, sample.taught) if sample.taught else decision
        return (Resting if decision.scores is None else Learning)(model, config, data, mixed, sample, decision)

    @classmethod
    def phases(cls, config: Config) -> list[Phase]:
        """The usual two. The lab's network for tables is pre-trained by imitation."""
        pretraining, adapting = super().phases(config)
        return [Phase("pretrain", Imitation, pretraining.steps) if config.network == "dense" else pretraining, adapting]
