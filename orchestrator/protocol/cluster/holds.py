"""What a worker shows as its right to read or write: a claim that it holds just now.

The cluster believes nothing of a hold. It looks the claim up, and goes by what is stored.
"""

from msgspec import Struct


class AttemptHold(Struct, frozen=True, tag=True):
    """A claim on a task instance."""

    instance_id: int
    attempt: int  # the number of the try
    claim: str


class JobHold(Struct, frozen=True, tag=True):
    """A claim on a background job."""

    id: int
    claim: str


class TriggersHold(Struct, frozen=True, tag=True):
    """Any claim on a trigger of this team. Those that share a process ask as one."""

    team: str


Hold = AttemptHold | JobHold | TriggersHold
