"""The names of Airflow's provider packages, and what installing them without Airflow takes."""

import re

PREFIX = "apache-airflow-providers-"
ENTRY_POINTS = "apache_airflow_provider"
# Never installed: the import hook serves what they hold.
SERVED_BY_US = (
    "apache-airflow",
    "apache-airflow-core",
    "apache-airflow-task-sdk",
    f"{PREFIX}standard",
)
# Providers import these without asking for them, since Airflow would have brought them.
TAKEN_FOR_GRANTED = (
    *("asgiref", "attrs", "cachetools", "deprecated", "dill", "methodtools", "python-slugify"),
    *("setproctitle", "structlog", "tabulate", "tenacity"),
)
# Other packages that depend on Airflow count on more of what it brings.
BROUGHT_ALONG = (
    *TAKEN_FOR_GRANTED,
    *("aiohttp", "blinker", "colorlog", "cron-descriptor", "flask", "httpx", "importlib-metadata"),
    *("isoduration", "lazy-object-proxy", "lockfile", "marshmallow", "natsort", "pygtrie", "pyjwt"),
    *("requests-toolbelt", "termcolor", "uuid6"),
    *(f"{PREFIX}common-{name}" for name in ("compat", "io", "sql")),
)
# The first parts of names that have two.
FAMILIES = ("apache", "atlassian", "cncf", "common", "dbt", "ibm", "microsoft")

_PUBLISHED = """
    airbyte akeyless alibaba amazon apache-beam apache-cassandra apache-drill apache-druid
    apache-flink apache-hdfs apache-hive apache-iceberg apache-impala apache-kafka apache-kylin
    apache-livy apache-pig apache-pinot apache-spark apache-tinkerpop apprise arangodb asana
    atlassian-jira celery clickhousedb cloudant cncf-kubernetes cohere common-ai common-compat
    common-io common-messaging common-sql databricks datadog dbt-cloud dingding discord docker
    elasticsearch exasol facebook ftp git github google grpc hashicorp http imap influxdb
    informatica jdbc jenkins microsoft-azure microsoft-mssql microsoft-psrp microsoft-winrm mongo
    mysql neo4j odbc openai openfaas openlineage opensearch opsgenie oracle pagerduty papermill
    pgvector pinecone postgres presto qdrant redis salesforce samba segment sendgrid sftp
    singularity slack smtp snowflake sqlite ssh tableau tabular telegram teradata trino vertica
    vespa weaviate yandex ydb zendesk
"""
KNOWN = frozenset(_PUBLISHED.split())
_OTHER_NAMES = {
    **dict.fromkeys(("aws", "s3"), "amazon"),
    **dict.fromkeys(
        ("gcp", "gcp-api", "bigquery", "gcpbigquery", "google-cloud-platform"), "google"
    ),
    **{name.partition("-")[2]: name for name in KNOWN if name.startswith(FAMILIES) and "-" in name},
    "postgresql": "postgres",
}
# As extras of Airflow, this equips its own services and not DAGs.
_FOR_SERVICES = ("celery",)


def canonical(name: str) -> str:
    """Normalise a package's name as pip does."""
    return re.sub(r"[-_.]+", "-", name).lower()


def named(name: str) -> str | None:
    """Return the provider that a short name, or one of Airflow's extras, stands for."""
    name = canonical(name)
    return name if name in KNOWN else _OTHER_NAMES.get(name)


def of_module(path: str) -> str:
    """Return the provider that holds the module `airflow.providers.…`."""
    parts = path.split(".")[2:]
    return canonical("-".join(parts[: 2 if parts[0] in FAMILIES else 1]))


def of_extras(requirements: str) -> list[str]:
    """Return the packages that a line like `apache-airflow[amazon,postgres]` asks for."""
    lists = re.findall(r"(?im)^\s*apache[-_.]airflow\s*\[(.*?)\]", requirements)
    names = {named(extra.strip()) for extras in lists for extra in extras.split(",")}
    return sorted(PREFIX + name for name in names if name and name not in _FOR_SERVICES)


def not_installed(what: str, provider: str) -> str:
    """Return the message which says that `what` needs this provider."""
    return (
        f"{what} comes from the provider package {PREFIX}{provider}, which is not installed. "
        f"Run `orchestrator providers add {provider}`, or add the package to requirements.txt."
    )


def missing_in(message: str) -> str | None:
    """Return the provider that a message from `not_installed` asks for."""
    found = re.search(r"`orchestrator providers add ([\w-]+)`", message)
    return found[1] if found else None
