"""The baseline that never sees the target. Every method's pre-training runs this too."""

from typing import ClassVar

from lab.methods.base import Batch, Losses, Method
from lab.models.model import Statistics


class SourceOnly(Method):
    """Trains on the source alone, for as many steps as an adapting method takes."""

    name = "source-only"
    uses_target = False
    statistics: ClassVar[Statistics] = "source"

    def losses(self, batch: Batch) -> Losses:
        """Cross-entropy on the source."""
        return {"classification": self.classification(batch)}
