"""The MUDA paper's figures, claims and tables."""
