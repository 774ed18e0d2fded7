"""The baseline that never sees the target."""

from lab.methods.base import Pretraining


class SourceOnly(Pretraining):
    """Trains on the source alone, for as many steps as an adapting method takes."""

    name = "source-only"
