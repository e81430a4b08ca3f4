"""The one interface through which a worker reaches the cluster."""

import secrets
from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeVar

from msgspec import Struct

T = TypeVar("T")


class Request(Struct, Generic[T], frozen=True, tag=True):
    """Something that a worker asks for, whose answer is a `T`. Both can be written as JSON.

    Every request is safe to repeat, and a copy of it that arrives late does no harm.
    """


def new_receipt() -> str:
    """Name a request whose copy would do harm. Of all with one name, only the first is done."""
    return secrets.token_hex(8)


class ClusterApi(Protocol):
    """The cluster, as a worker sees it."""

    def send(self, requests: Sequence[Request[Any]]) -> list[Any]:
        """Answer a batch of requests, in order. Their writes commit together, or not at all.

        Raises Unreachable in an outage, which does not mean that nothing was written.
        """
