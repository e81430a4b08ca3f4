"""Whether Airflow's settings ask for task logs in a remote store that we can write to."""

import os
from collections.abc import Mapping

from orchestrator.core import booleans

SWITCH = "AIRFLOW__LOGGING__REMOTE_LOGGING"
FOLDER = "AIRFLOW__LOGGING__REMOTE_BASE_LOG_FOLDER"
OWN_CONFIG = "AIRFLOW__LOGGING__LOGGING_CONFIG_CLASS"
# By how the folder begins: the providers' classes that store a log as one file.
PROVIDERS = {
    "s3://": "amazon.aws.log.s3_task_handler.S3RemoteLogIO",
    "gs://": "google.cloud.log.gcs_task_handler.GCSRemoteLogIO",
    "wasb": "microsoft.azure.log.wasb_task_handler.WasbRemoteLogIO",
    "oss://": "alibaba.cloud.log.oss_task_handler.OSSRemoteLogIO",
    "hdfs://": "apache.hdfs.log.hdfs_task_handler.HdfsRemoteLogIO",
}


def is_asked_for(environ: Mapping[str, str] = os.environ) -> bool:
    return environ.get(SWITCH, "").strip().lower() in booleans.TRUE


def is_on(environ: Mapping[str, str] = os.environ) -> bool:
    has_store = environ.get(OWN_CONFIG) or environ.get(FOLDER, "").startswith(tuple(PROVIDERS))
    return is_asked_for(environ) and bool(has_store)
