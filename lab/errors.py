"""Errors that a user can put right. The command prints them without a traceback and exits with status 2."""

import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

# How torch says so on CUDA and MPS, on a Unix CPU and on a Windows CPU. Only CUDA's error has a class of its own.
_NO_MEMORY = re.compile("OutOfMemoryError|out of memory|can't allocate memory|not enough memory")
_SETTINGS = {  # as a flag, and as a control on a page
    "label_column": ("--label-column", "“Label column”"),
    "roles": ("--role NAME=ROLE", "the table of columns"),
    "universal": ("--universal", "“The target may hold new classes”"),
    "labels": ("--labels", "“labels”"),
    "weights": ("--set weights=FILE", "“weights”"),
    "device": ("--device", "“Device”"),
}


class LabError(Exception):
    """A mistake in a request. The message names the cause and the remedy.

    Examples
    --------
    >>> try:
    ...     lab.train("mons")
    ... except lab.LabError as error:
    ...     print(error)
    """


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


class DriftWarning(DataWarning):
    """New inputs are unlike the target that a run was adapted to."""


def unknown(what: str, name: str, choices: Iterable[str]) -> ConfigError:
    """Return the error for a name that is not among ``choices``, with the nearest one suggested."""
    names = list(choices)
    nearest = get_close_matches(name.lower(), names, n=1)
    remedy = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
    return ConfigError(f"Unknown {what} '{name}'. {remedy}")


def in_terms(message: object, interface: str) -> str:
    """A message with each `setting` in it spelt as the ``command`` or the ``dashboard`` offers it."""
    spellings = {name: both[interface == "dashboard"] for name, both in _SETTINGS.items()}
    return re.sub(r"`(\w+)`", lambda match: spellings.get(match[1], match[0]), str(message))


def damaged(path: object) -> RunError:
    """Return the error for a file of a run that cannot be read."""
    return RunError(f"{path} is missing or damaged. Restore it from a copy, or train again.")


@contextmanager
def shortages_explained(then: str = "Then try again.") -> Iterator[None]:
    """Turn a full disk or a lack of memory into a ``RunError`` that says so."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise RunError(f"The disk is full. Free some space. {then}") from error
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _NO_MEMORY.search(reason_for(error)):
            raise
        raise RunError(
            f"The device ran out of memory. A new run can lower batch_size or passes. Or free some memory. {then}"
        ) from error


def cause_of(error: BaseException) -> str:
    """A library's error in one short line. An untrusted certificate is named, with its usual remedies."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    if any(re.search("CERTIFICATE_VERIFY_FAILED|certificate verify failed|not trusted", str(each)) for each in chain):
        return (
            "the server's certificate is not trusted; behind a proxy, set SSL_CERT_FILE to your organisation's "
            "certificates, and on macOS run Python's Install Certificates.command"
        )
    return " ".join(str(error).split())[:200]


def reason_for(error: BaseException) -> str:
    """One line on an error that ended work in another process."""
    return str(error) if isinstance(error, LabError) else f"{type(error).__name__}: {error}"
