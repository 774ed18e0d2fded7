"""Recipes, the one training loop, evaluation and device set-up."""
