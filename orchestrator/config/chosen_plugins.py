"""Which of the installed Airflow plugins someone has installed on purpose."""

import os


def installed() -> list[str]:
    """Return them without importing them, which is for the user's side to do."""
    from importlib.metadata import entry_points

    return [
        entry.value for entry in entry_points(group="airflow.plugins") if is_chosen(entry.value)
    ]


def is_chosen(plugin: str) -> bool:
    """Whether someone installed the plugin on purpose.

    What a provider adds to Airflow's pages comes unasked, but OpenLineage is installed for its
    plugin, and Kafka's has settings that ask for it.
    """
    if plugin.startswith("airflow.providers.apache.kafka."):
        return any(name.startswith("AIRFLOW__KAFKA_EVENT_PRODUCER__") for name in os.environ)
    return not plugin.startswith("airflow.") or "openlineage" in plugin
