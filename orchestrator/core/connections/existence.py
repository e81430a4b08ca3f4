"""What a change to named things expects to find, and what it does about the others."""

from enum import Enum, auto


class Expect(Enum):
    """Whether the things that a change names should exist before it."""

    EITHER = auto()
    NEW = auto()  # one that exists refuses the whole change
    NEW_OR_SKIP = auto()
    EXISTING = auto()  # one that is missing refuses the whole change
    EXISTING_OR_SKIP = auto()

    @property
    def is_edit(self) -> bool:
        return self in (Expect.EXISTING, Expect.EXISTING_OR_SKIP)

    def skips(self, exists: bool) -> bool:
        return self is (Expect.NEW_OR_SKIP if exists else Expect.EXISTING_OR_SKIP)

    def refuses(self, exists: bool) -> bool:
        return self is (Expect.NEW if exists else Expect.EXISTING)
