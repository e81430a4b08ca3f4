"""An unknown sensor mode."""

from datetime import datetime

from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import DAG


with DAG("load_sensor_mode", start_date=datetime(2024, 1, 1), schedule=None):
    PythonSensor(task_id="a", python_callable=bool, mode="wait")
