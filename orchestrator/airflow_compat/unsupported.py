"""The parts of Airflow that we lack, or that it has moved or removed, and what to use instead."""

import re

from orchestrator.authoring.exceptions import NO_TABLES

# A pattern for the dotted path of a name or of a package above it, and what to use instead.
_INSTEAD = {
    r".*\.(subdag|subdag_operator|SubDagOperator)": "SubDagOperator is replaced by TaskGroup.",
    r".*\.(\w*Mapper|\w*Window|\w*Partition\w*|partition_mappers|WaitForAll|MinimumCount)": (
        "Schedule on the asset itself, and pass the partition in the event's extra."
    ),
    r"airflow\.(settings\.(engine|SQL_ALCHEMY_CONN)|utils\.(db|sqlalchemy)|models\.[a-z_]+)": (
        NO_TABLES
    ),
    r".*\.execution_time\.comms": "Use the methods of `ti`, Variable and Connection.",
    r"airflow\.api\.common": "Use DagRun.find(), TriggerDagRunOperator, or the REST API.",
    r"airflow\.(www|api_fastapi|api_connexion|api\.client|auth|cli|executors|jobs)": (
        "It is part of Airflow's own services. Use the REST API or the command line."
    ),
}

# Airflow 1.10's paths for what now lives in a provider package.
MOVED = {
    "hooks.S3_hook": "amazon.aws.hooks.s3",
    "hooks.dbapi": "common.sql.hooks.sql",
    "hooks.dbapi_hook": "common.sql.hooks.sql",
    "hooks.docker_hook": "docker.hooks.docker",
    "hooks.druid_hook": "apache.druid.hooks.druid",
    "hooks.hive_hooks": "apache.hive.hooks.hive",
    "hooks.http_hook": "http.hooks.http",
    "hooks.jdbc_hook": "jdbc.hooks.jdbc",
    "hooks.mssql_hook": "microsoft.mssql.hooks.mssql",
    "hooks.mysql_hook": "mysql.hooks.mysql",
    "hooks.oracle_hook": "oracle.hooks.oracle",
    "hooks.postgres_hook": "postgres.hooks.postgres",
    "hooks.presto_hook": "presto.hooks.presto",
    "hooks.samba_hook": "samba.hooks.samba",
    "hooks.slack_hook": "slack.hooks.slack",
    "hooks.sqlite_hook": "sqlite.hooks.sqlite",
    "hooks.webhdfs_hook": "apache.hdfs.hooks.webhdfs",
    "operators.check_operator": "common.sql.operators.sql",
    "operators.docker_operator": "docker.operators.docker",
    "operators.gcs_to_s3": "amazon.aws.transfers.gcs_to_s3",
    "operators.generic_transfer": "common.sql.operators.generic_transfer",
    "operators.hive_operator": "apache.hive.operators.hive",
    "operators.http_operator": "http.operators.http",
    "operators.jdbc_operator": "jdbc.operators.jdbc",
    "operators.mssql_operator": "microsoft.mssql.operators.mssql",
    "operators.mysql_operator": "mysql.operators.mysql",
    "operators.oracle_operator": "oracle.operators.oracle",
    "operators.papermill_operator": "papermill.operators.papermill",
    "operators.postgres_operator": "postgres.operators.postgres",
    "operators.redshift_to_s3_operator": "amazon.aws.transfers.redshift_to_s3",
    "operators.s3_to_redshift_operator": "amazon.aws.transfers.s3_to_redshift",
    "operators.slack_operator": "slack.operators.slack",
    "operators.sql": "common.sql.operators.sql",
    "operators.sql_branch_operator": "common.sql.operators.sql",
    "operators.sqlite_operator": "sqlite.operators.sqlite",
    "sensors.hive_partition_sensor": "apache.hive.sensors.hive_partition",
    "sensors.http_sensor": "http.sensors.http",
    "sensors.s3_key_sensor": "amazon.aws.sensors.s3",
    "sensors.sql": "common.sql.sensors.sql",
    "sensors.sql_sensor": "common.sql.sensors.sql",
    "contrib.hooks.aws_hook": "amazon.aws.hooks.base_aws",
    "contrib.hooks.databricks_hook": "databricks.hooks.databricks",
    "contrib.hooks.ftp_hook": "ftp.hooks.ftp",
    "contrib.hooks.mongo_hook": "mongo.hooks.mongo",
    "contrib.hooks.redis_hook": "redis.hooks.redis",
    "contrib.hooks.sftp_hook": "sftp.hooks.sftp",
    "contrib.hooks.slack_webhook_hook": "slack.hooks.slack_webhook",
    "contrib.hooks.snowflake_hook": "snowflake.hooks.snowflake",
    "contrib.hooks.ssh_hook": "ssh.hooks.ssh",
    "contrib.hooks.wasb_hook": "microsoft.azure.hooks.wasb",
    "contrib.operators.databricks_operator": "databricks.operators.databricks",
    "contrib.operators.kubernetes_pod_operator": "cncf.kubernetes.operators.pod",
    "contrib.operators.sftp_operator": "sftp.operators.sftp",
    "contrib.operators.slack_webhook_operator": "slack.operators.slack_webhook",
    "contrib.operators.snowflake_operator": "snowflake.operators.snowflake",
    "contrib.operators.spark_sql_operator": "apache.spark.operators.spark_sql",
    "contrib.operators.spark_submit_operator": "apache.spark.operators.spark_submit",
    "contrib.operators.ssh_operator": "ssh.operators.ssh",
    "contrib.sensors.ftp_sensor": "ftp.sensors.ftp",
    "contrib.sensors.sftp_sensor": "sftp.sensors.sftp",
}

_REMOVED_NAMES = {
    "days_ago": "write a fixed start_date",
    "apply_defaults": "leave it out",
    "DummyOperator": "use EmptyOperator",
    "SimpleHttpOperator": "use HttpOperator",
}
_REMOVED_MODULES = re.compile(
    r"airflow\.(contrib\..*|operators\.(dummy|subdag|\w+_operator)|hooks\.\w+_hook"
    r"|sensors\.(?!time_sensor)\w+_sensor(_operator)?)"
)


def instead_of_removed(module: str, name: str) -> str | None:
    """What to do, if Airflow 3 no longer has this import."""
    if name in _REMOVED_NAMES:
        return _REMOVED_NAMES[name]
    return "use the newer import path" if _REMOVED_MODULES.fullmatch(module) else None


def advice_for(*paths: str) -> str:
    """What to use in place of something that we lack, which has these paths in Airflow."""
    for path in paths:
        while "." in path:
            for pattern, instead in _INSTEAD.items():
                if re.fullmatch(pattern, path):
                    return instead
            path = path.rpartition(".")[0]
    return "It is part of Airflow's own machinery. docs/compatibility.md lists what works."
