"""The value of an argument that was left out, where None means something else."""

from typing import Any


class ArgNotSet:
    """The type of `NOTSET`."""

    def __repr__(self) -> str:
        return "NOTSET"

    def __reduce__(self) -> str:
        return "NOTSET"


NOTSET: Any = ArgNotSet()
SET_DURING_EXECUTION: Any = ArgNotSet()


def is_arg_set(value: object) -> bool:
    return not isinstance(value, ArgNotSet)
