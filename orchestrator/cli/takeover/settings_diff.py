"""Which of Airflow's Variables, connections and pools this cluster lacks, or has otherwise."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from orchestrator.cli.output import console
from orchestrator.cli.takeover.airflow.client import Airflow
from orchestrator.cli.takeover.cluster import Cluster
from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.core.errors import BadInput, Forbidden
from orchestrator.core.spec.dag import DEFAULT_POOL


@dataclass
class Settings:
    """The Variables, connections and pools of Airflow that we lack, and Variables that differ."""

    lacking: dict[str, list[str]] = field(default_factory=dict)
    other_values: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def sentences(self) -> Iterator[str]:
        for kind, names in self.lacking.items():
            if names:
                yield f"{kind.title()} that are not here: {console.first_of(names, 50)}."
        if self.other_values:
            yield f"Variables with another value here: {console.first_of(self.other_values, 50)}."
        yield from self.remarks


def compare(airflow: Airflow, cluster: Cluster) -> Settings:
    found = Settings()
    for kind, name in (("variables", "key"), ("connections", "conn_id"), ("pools", "name")):
        try:
            theirs = airflow.settings(kind)
            ours = {each[name] for each in cluster.client.list(f"/{kind}")}
            found.lacking[kind] = sorted(theirs.keys() - ours - {DEFAULT_POOL})
            if kind == "variables" and theirs.keys() & ours:
                values = {
                    each["key"]: each["value"] for each in cluster.client.get("/exports/variables")
                }
                known = {k: v for k, v in theirs.items() if isinstance(v, str) and MASK not in v}
                found.other_values = sorted(k for k in known if values.get(k, known[k]) != known[k])
        except (Forbidden, BadInput) as error:
            found.remarks.append(f"The {kind} were not compared. {error}")
    return found
