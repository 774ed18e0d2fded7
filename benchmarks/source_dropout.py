"""MUDA with dropout on the source pass, to explain a gap to the paper: --method benchmarks/source_dropout.py:Variant

Algorithm 1 turns dropout off for that pass, and `muda` follows it. docs/results.md has the result.
"""

from torch import Tensor

from lab.methods.base import Batch
from lab.methods.muda import Muda


class Variant(Muda):
    """C goes on learning to bear dropout."""

    name = "muda-source-dropout"

    def classification(self, batch: Batch, dropout: bool = True) -> Tensor:
        """Cross-entropy on the source, always with dropout."""
        return super().classification(batch, dropout=True)
