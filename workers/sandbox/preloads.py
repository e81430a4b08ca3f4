"""What a fork server has ready for its forks, and which server is forked from which."""

import sys
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from orchestrator.core.spec.dag import Dialect
from orchestrator.process.opaque_libraries import is_opaque
from orchestrator.protocol.jobs import Share, Source

Libraries = tuple[str, ...]

# These are quick to import, and set nothing that another library could read.
_LIGHT = sys.stdlib_module_names | {"orchestrator"}


class Preload(NamedTuple):
    """What a fork server has ready for the processes that it forks."""

    python: str = sys.executable
    libraries: Libraries = ()
    source: Source | None = None  # a file to have loaded, if that is safe
    root: str = ""  # of the bundle that the libraries are imported for; without it, for any
    dialect: Dialect | None = None  # of the files that they are imported for
    for_preview: bool = False  # its environment has placeholders in the place of secrets

    def bare(self) -> "Preload":
        """The first server of its Python, which has only our own modules."""
        return Preload(self.python, for_preview=self.for_preview)

    def choices(self) -> list["Preload"]:
        """The servers that can start a process for this, the best first."""
        may_share = self.source and not any(map(is_opaque, self.libraries))
        return [*([self] if may_share else []), *self._with_libraries(), self.bare()]

    def _with_libraries(self) -> list["Preload"]:
        """The server that has its libraries for any bundle, and the one that has them for this."""
        roots = ("", self.root) if self.libraries else ()
        return [self._replace(source=None, root=root) for root in roots]

    def parents(self, others: Iterable["Preload"]) -> list["Preload"]:
        """The servers that this one can be forked from, the best first. `others` are in use."""
        if self.source:
            return self._with_libraries() or [self.bare()]
        if not self.libraries:
            return []
        peers = {
            frozenset(other.libraries)
            for other in others
            if (other.python, other.dialect) == (self.python, self.dialect)
        }
        common = () if self.root else common_part(self.libraries, peers)
        return [self._replace(libraries=common) if common else self.bare()]

    def request_to(self, parent: "Preload") -> Share:
        """What a fork of `parent` is told, to become this server."""
        first = heavy_among(parent.libraries)
        is_reordered = heavy_among(self.libraries)[: len(first)] != first
        return Share(self.libraries, self.source, self.root, self.dialect, is_reordered)


def common_part(libraries: Libraries, peers: Collection[frozenset[str]]) -> Libraries:
    """Those of a server's libraries that are best left to a parent, which others can share.

    Libraries are taken in the order of how many peers have them, so that files which differ only
    in their rarer imports meet at one parent. It never has all of them.
    """
    rest, common = set(heavy := heavy_among(libraries)), set[str]()
    if len(heavy) < len(libraries):
        return heavy
    while counts := Counter(name for peer in peers for name in peer & rest):
        commonest = max(counts, key=lambda name: (counts[name], name))
        peers = [peer for peer in peers if commonest in peer]
        if (step := rest.intersection(*peers)) == rest:
            break
        common |= step
        rest -= step
    return tuple(name for name in libraries if name in common)


def heavy_among(libraries: Libraries) -> Libraries:
    return tuple(name for name in libraries if name.partition(".")[0] not in _LIGHT)
