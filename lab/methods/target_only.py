"""The oracle: what the network reaches when it is given the target's labels."""

from lab.methods.source_only import SourceOnly


class TargetOnly(SourceOnly):
    """An oracle, not adaptation: source-only training with the labelled target as its source."""

    name = "target-only"
    oracle = True
