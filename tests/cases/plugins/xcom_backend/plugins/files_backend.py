import os
import pickle
from pathlib import Path

from journal import note

try:
    from airflow.sdk.bases.xcom import BaseXCom
except ImportError:
    from airflow.models.xcom import BaseXCom

PREFIX = "files://"


class FilesXCom(BaseXCom):
    """Keeps all but text in files."""

    @staticmethod
    def serialize_value(value, *, key=None, task_id=None, dag_id=None, run_id=None, map_index=None):
        if not isinstance(value, str) and key != "skipmixin_key":
            name = f"{dag_id}.{task_id}.{map_index}.{key}"
            Path(os.environ["JOURNAL"]).with_name(name).write_bytes(pickle.dumps(value))
            note(f"stored {name}", run_id)
            value = PREFIX + name
        return BaseXCom.serialize_value(value)

    @staticmethod
    def deserialize_value(result):
        value = BaseXCom.deserialize_value(result)
        if isinstance(value, str) and value.startswith(PREFIX):
            file = Path(os.environ["JOURNAL"]).with_name(value.removeprefix(PREFIX))
            return pickle.loads(file.read_bytes())
        return value

    @staticmethod
    def purge(xcom, session=None):
        note("purged", xcom.key, xcom.value)
