"""AdaBN: Li, Wang, Shi, Liu and Hou, "Revisiting Batch Normalization for Practical Domain Adaptation"."""

from lab.methods.source_only import SourceOnly


class AdaBn(SourceOnly):
    """Source-only weights, with normalisation statistics measured on the target."""

    name = "adabn"
    statistics = "target"
