"""`AssetAccessControl`: which other teams may update an asset, or be started by it."""

from dataclasses import dataclass, field

from orchestrator.protocol.xcom_classes import stored_as


@stored_as("AssetAccessControl")
@dataclass
class AssetAccessControl:
    """A consumer lists the teams that it listens to, and a producer those that may listen."""

    producer_teams: list[str] = field(default_factory=list)
    consumer_teams: list[str] | None = None
    allow_global: bool = True  # for DAGs without a team, of which a cluster has none

    def __post_init__(self) -> None:
        for name in ("producer_teams", "consumer_teams"):
            teams = getattr(self, name) or ()
            if isinstance(teams, str) or not all(isinstance(t, str) and t.strip() for t in teams):
                raise ValueError(f"{name} must be a list of teams' names.")
        if not isinstance(self.allow_global, bool):
            raise TypeError("allow_global must be True or False.")
