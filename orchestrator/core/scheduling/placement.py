"""Whose workers and pools a DAG's tasks use: its team's own, or those that all teams share."""

from typing import NamedTuple


class Placement(NamedTuple):
    """What a team has of its own. For a team with nothing, it is `SHARED`."""

    team: str | None = None
    has_workers: bool = False  # it has a worker's token, whether or not a worker is up
    pools: frozenset[str] = frozenset()

    def queue(self, name: str) -> str:
        """The queue that its tasks mean by this name."""
        return queue_name(self.team if self.has_workers else None, name)

    def pool_team(self, pool: str) -> str | None:
        """The team of the pool that its tasks mean by this name. Its own hides the cluster's."""
        return self.team if pool in self.pools else None


SHARED = Placement()


def queue_name(team: str | None, queue: str) -> str:
    """Name a queue of a team's own workers, or of the shared ones, as the broker knows it."""
    # No worker serves a queue with a slash in it, which must not pass for that of a team.
    return f"{team or ''}/{queue}" if team or "/" in queue else queue
