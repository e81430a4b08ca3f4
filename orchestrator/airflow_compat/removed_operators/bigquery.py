"""BigQuery's removed operators. Each turns its arguments into the resource of the REST API."""

import json
import re
from typing import Any

from orchestrator.airflow_compat.shims.utils import import_string, merge_dicts, prune_dict

_CLOUD = "airflow.providers.google.cloud"
_InsertJob: Any = import_string(f"{_CLOUD}.operators.bigquery.BigQueryInsertJobOperator")
_CreateTable: Any = import_string(f"{_CLOUD}.operators.bigquery.BigQueryCreateTableOperator")
_Hook: Any = import_string(f"{_CLOUD}.hooks.bigquery.BigQueryHook")
_Storage: Any = import_string(f"{_CLOUD}.hooks.gcs.GCSHook")
_FORMAT_OPTIONS = {
    "CSV": "csvOptions",
    "GOOGLE_SHEETS": "googleSheetsOptions",
    "PARQUET": "parquetOptions",
    "AVRO": "avroOptions",
}


def _keep_arguments(operator: Any, arguments: dict[str, Any]) -> None:
    """Make attributes of the arguments of an `__init__`, given as its `locals()`."""
    left_out = ("self", "kwargs", "__class__")
    vars(operator).update({k: v for k, v in arguments.items() if k not in left_out})


def _reference(operator: Any, table: str) -> dict[str, str]:
    """Turn `[PROJECT.]DATASET.TABLE` into the API's table reference."""
    parts = re.fullmatch(r"(?:(.+)[.:])?([^.:]+)\.([^.:]+)", table)
    if parts is None:
        raise ValueError(f"{table!r} is not a table: write [PROJECT.]DATASET.TABLE.")
    project = parts[1] or _Hook(gcp_conn_id=operator.gcp_conn_id).project_id
    return {"projectId": project, "datasetId": parts[2], "tableId": parts[3]}


def _clustering(fields: list[str] | None) -> dict[str, Any] | None:
    return {"fields": fields} if fields else None


class BigQueryExecuteQueryOperator(_InsertJob):  # type: ignore[misc]
    """Runs one query, or several in turn, as `BigQueryInsertJobOperator` jobs."""

    template_fields = (
        *("sql", "destination_dataset_table", "labels", "query_params", "impersonation_chain"),
    )
    template_ext = (".sql",)

    def __init__(
        self,
        *,
        sql: str | list[str],
        destination_dataset_table: str | None = None,
        write_disposition: str = "WRITE_EMPTY",
        create_disposition: str = "CREATE_IF_NEEDED",
        allow_large_results: bool = False,
        flatten_results: bool | None = None,
        udf_config: list[Any] | None = None,
        use_legacy_sql: bool = True,
        maximum_billing_tier: int | None = None,
        maximum_bytes_billed: float | None = None,
        schema_update_options: Any = None,
        query_params: list[Any] | None = None,
        labels: dict[str, str] | None = None,
        priority: str = "INTERACTIVE",
        time_partitioning: dict[str, Any] | None = None,
        api_resource_configs: dict[str, Any] | None = None,
        cluster_fields: list[str] | None = None,
        encryption_configuration: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        _keep_arguments(self, locals())
        super().__init__(configuration={}, deferrable=False, **kwargs)

    def execute(self, context: Any) -> Any:
        is_one, job_ids = isinstance(self.sql, str), []
        for sql in [self.sql] if is_one else self.sql:
            self.configuration, self.job_id = self._configuration(sql), None
            job_ids.append(super().execute(context))
        return job_ids[0] if is_one else job_ids

    def _configuration(self, sql: str) -> dict[str, Any]:
        query = {
            "query": sql,
            "useLegacySql": self.use_legacy_sql,
            "priority": self.priority,
            "userDefinedFunctionResources": self.udf_config,
            "maximumBillingTier": self.maximum_billing_tier,
            "maximumBytesBilled": self.maximum_bytes_billed and int(self.maximum_bytes_billed),
            "schemaUpdateOptions": list(self.schema_update_options or ()) or None,
            "timePartitioning": self.time_partitioning or None,
            "clustering": _clustering(self.cluster_fields),
            "destinationEncryptionConfiguration": self.encryption_configuration,
        }
        if self.destination_dataset_table:
            query |= {
                "destinationTable": _reference(self, self.destination_dataset_table),
                "writeDisposition": self.write_disposition,
                "createDisposition": self.create_disposition,
                "allowLargeResults": self.allow_large_results,
                "flattenResults": self.flatten_results,
            }
        own = prune_dict({"query": query, "labels": self.labels})
        if self.query_params:  # not pruned: None is a value there
            own["query"]["queryParameters"] = self.query_params
        return merge_dicts(own, self.api_resource_configs or {})


class BigQueryCreateEmptyTableOperator(_CreateTable):  # type: ignore[misc]
    """Creates a table or a view with `BigQueryCreateTableOperator`."""

    template_fields = (*_CreateTable.template_fields, "labels", "view", "materialized_view")

    def __init__(
        self,
        *,
        table_resource: dict[str, Any] | None = None,
        schema_fields: list[Any] | None = None,
        time_partitioning: dict[str, Any] | None = None,
        labels: dict[str, str] | None = None,
        view: dict[str, Any] | None = None,
        materialized_view: dict[str, Any] | None = None,
        encryption_configuration: dict[str, Any] | None = None,
        cluster_fields: list[str] | None = None,
        exists_ok: bool | None = None,
        **kwargs: Any,
    ) -> None:
        _keep_arguments(self, locals())
        if exists_ok:
            kwargs["if_exists"] = "ignore"
        if schema_fields:
            kwargs["gcs_schema_object"] = None
        super().__init__(table_resource=table_resource, **kwargs)

    def execute(self, context: Any) -> Any:
        described = {
            "schema": {"fields": self.schema_fields} if self.schema_fields else None,
            "timePartitioning": self.time_partitioning or None,
            "clustering": _clustering(self.cluster_fields),
            "labels": self.labels,
            "view": self.view,
            "materializedView": self.materialized_view,
            "encryptionConfiguration": self.encryption_configuration,
            "location": self.location,
        }
        self.table_resource: Any = self.table_resource or prune_dict(described)
        return super().execute(context)


class BigQueryCreateExternalTableOperator(_CreateTable):  # type: ignore[misc]
    """Creates a table over files in Cloud Storage with `BigQueryCreateTableOperator`."""

    template_fields = (
        *("bucket", "source_objects", "schema_object", "gcs_schema_bucket", "labels"),
        *("destination_project_dataset_table", "table_resource", "impersonation_chain"),
    )

    def __init__(
        self,
        *,
        table_resource: dict[str, Any] | None = None,
        bucket: str | None = None,
        source_objects: list[str] | None = None,
        destination_project_dataset_table: str | None = None,
        schema_fields: list[Any] | None = None,
        schema_object: str | None = None,
        gcs_schema_bucket: str | None = None,
        source_format: str = "CSV",
        autodetect: bool = False,
        compression: str = "NONE",
        skip_leading_rows: int = 0,
        field_delimiter: str = ",",
        max_bad_records: int = 0,
        quote_character: str | None = None,
        allow_quoted_newlines: bool = False,
        allow_jagged_rows: bool = False,
        src_fmt_configs: dict[str, Any] | None = None,
        labels: dict[str, str] | None = None,
        encryption_configuration: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        _keep_arguments(self, locals())
        if bool(table_resource) == bool(destination_project_dataset_table) or not (
            table_resource or (bucket and source_objects)
        ):
            raise ValueError(
                "Give either table_resource, or bucket, source_objects and "
                "destination_project_dataset_table."
            )
        super().__init__(
            dataset_id="", table_id="", table_resource=table_resource, if_exists="ignore", **kwargs
        )

    def execute(self, context: Any) -> Any:
        self.table_resource: Any = self.table_resource or self._resource()
        reference = self.table_resource["tableReference"]
        self.dataset_id, self.table_id = reference["datasetId"], reference["tableId"]
        self.project_id = reference.get("projectId")
        return super().execute(context)

    def _resource(self) -> Any:
        source_format = self.source_format or "CSV"
        csv = {
            "fieldDelimiter": self.field_delimiter,
            "skipLeadingRows": self.skip_leading_rows,
            "quote": self.quote_character,
            "allowQuotedNewlines": self.allow_quoted_newlines,
            "allowJaggedRows": self.allow_jagged_rows,
        }
        external = {
            "sourceUris": [f"gs://{self.bucket}/{name}" for name in self.source_objects],
            "sourceFormat": source_format,
            "autodetect": self.autodetect,
            "compression": self.compression,
            "maxBadRecords": self.max_bad_records,
        }
        options = (csv if source_format == "CSV" else {}) | (self.src_fmt_configs or {})
        if options and source_format in _FORMAT_OPTIONS:
            external[_FORMAT_OPTIONS[source_format]] = options
        fields = self.schema_fields or (self.schema_object and self._stored_schema())
        return prune_dict(
            {
                "tableReference": _reference(self, self.destination_project_dataset_table),
                "schema": {"fields": fields} if fields else None,
                "externalDataConfiguration": external,
                "labels": self.labels,
                "location": self.location,
                "encryptionConfiguration": self.encryption_configuration,
            }
        )

    def _stored_schema(self) -> Any:
        storage = _Storage(
            gcp_conn_id=self.google_cloud_storage_conn_id,
            impersonation_chain=self.impersonation_chain,
        )
        bucket = self.gcs_schema_bucket or self.bucket
        return json.loads(storage.download(bucket, self.schema_object))
