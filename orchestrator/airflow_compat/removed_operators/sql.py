"""The operators that each database had, before `SQLExecuteQueryOperator` replaced them."""

from collections.abc import Mapping
from typing import Any

from orchestrator.airflow_compat.shims.utils import import_string

_Query: Any = import_string("airflow.providers.common.sql.operators.sql.SQLExecuteQueryOperator")


def _query_arguments(kwargs: dict[str, Any], conn_id: str, **hook_params: Any) -> dict[str, Any]:
    """The arguments for `SQLExecuteQueryOperator`, with the old ones moved into `hook_params`."""
    given = {name: value for name, value in hook_params.items() if value}
    merged = {"hook_params": {**given, **(kwargs.get("hook_params") or {})}} if given else {}
    return {"conn_id": conn_id, **kwargs, **merged}


class _RemovedSqlOperator(_Query):  # type: ignore[misc]
    """The base of the operators below, which only translate their arguments."""


class PostgresOperator(_RemovedSqlOperator):
    """Runs SQL on Postgres."""

    def __init__(
        self,
        *,
        postgres_conn_id: str = "postgres_default",
        database: str | None = None,
        runtime_parameters: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        settings = (f"{name}={value}" for name, value in (runtime_parameters or {}).items())
        escaped = (text.replace("\\", "\\\\").replace(" ", "\\ ") for text in settings)
        options = " ".join(f"-c {text}" for text in escaped)
        super().__init__(
            **_query_arguments(kwargs, postgres_conn_id, database=database, options=options)
        )


class MySqlOperator(_RemovedSqlOperator):
    """Runs SQL on MySQL."""

    def __init__(
        self, *, mysql_conn_id: str = "mysql_default", database: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**_query_arguments(kwargs, mysql_conn_id, schema=database))


class MsSqlOperator(_RemovedSqlOperator):
    """Runs SQL on SQL Server."""

    def __init__(
        self, *, mssql_conn_id: str = "mssql_default", database: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**_query_arguments(kwargs, mssql_conn_id, schema=database))


class SqliteOperator(_RemovedSqlOperator):
    """Runs SQL on SQLite."""

    def __init__(self, *, sqlite_conn_id: str = "sqlite_default", **kwargs: Any) -> None:
        super().__init__(**_query_arguments(kwargs, sqlite_conn_id))


class OracleOperator(_RemovedSqlOperator):
    """Runs SQL on Oracle."""

    def __init__(self, *, oracle_conn_id: str = "oracle_default", **kwargs: Any) -> None:
        super().__init__(**_query_arguments(kwargs, oracle_conn_id))


class JdbcOperator(_RemovedSqlOperator):
    """Runs SQL through JDBC."""

    def __init__(self, *, jdbc_conn_id: str = "jdbc_default", **kwargs: Any) -> None:
        super().__init__(**_query_arguments(kwargs, jdbc_conn_id))


class SnowflakeOperator(_RemovedSqlOperator):
    """Runs SQL on Snowflake."""

    def __init__(
        self,
        *,
        snowflake_conn_id: str = "snowflake_default",
        warehouse: str | None = None,
        database: str | None = None,
        role: str | None = None,
        schema: str | None = None,
        authenticator: str | None = None,
        session_parameters: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        target = {"warehouse": warehouse, "database": database, "schema": schema}
        session = {"authenticator": authenticator, "session_parameters": session_parameters}
        super().__init__(
            **_query_arguments(kwargs, snowflake_conn_id, role=role, **target, **session)
        )

    def _process_output(self, results: list[Any], descriptions: list[Any]) -> list[Any]:
        """Return each row as a dict, as the removed operator did."""
        return [
            [
                row if isinstance(row, dict) else dict(zip(_names(columns), row, strict=True))
                for row in rows or ()
            ]
            for rows, columns in zip(results, descriptions, strict=True)
        ]


def _names(columns: list[Any]) -> list[str]:
    return [column[0] for column in columns]
