"""Errors that a user can put right. The command prints them without a traceback and exits with status 2."""

from collections.abc import Iterable
from difflib import get_close_matches


class LabError(Exception):
    """A mistake in a request. The message names the cause and the remedy."""


class ConfigError(LabError, ValueError):
    """A name or a setting is not valid."""


class DataError(LabError):
    """Data is missing or cannot be read."""


class RunError(LabError):
    """A run folder cannot be made, opened or continued."""


class DivergedError(LabError):
    """Training produced a value that is not finite."""


class DataWarning(UserWarning):
    """A reader left something out, or assumed something."""


def unknown(what: str, name: str, choices: Iterable[str]) -> ConfigError:
    """Return the error for a name that is not among ``choices``, with the nearest one suggested."""
    names = list(choices)
    nearest = get_close_matches(name.lower(), names, n=1)
    remedy = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
    return ConfigError(f"Unknown {what} '{name}'. {remedy}")
