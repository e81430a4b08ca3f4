"""The errors that we expect, and that a person should read as a sentence, not as a traceback."""

from collections.abc import Iterable


class OrchestratorError(Exception):
    """The base of every error that we expect and can explain."""


class BadInput(OrchestratorError):
    """The request is wrong, and repeating it will not help."""


class NotFound(BadInput):
    """An id names nothing."""


class Conflict(BadInput):
    """The request clashes with something that exists."""


class TooLarge(BadInput):
    """The input is past a stated limit."""


class Forbidden(OrchestratorError):
    """Whoever asks is known, and has no right to do this."""


class Unreachable(OrchestratorError):
    """A service did not answer. The request may or may not have taken effect."""


def root_cause(error: BaseException) -> str:
    """Return the words of the innermost error, such as "Connection refused"."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error)


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    """Return a sentence that suggests the nearest candidate, or "" if none is near."""
    from difflib import get_close_matches  # here, as every process imports this module

    by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    near = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7)
    return f" Did you mean {by_lower_case[near[0]]!r}?" if near else ""
