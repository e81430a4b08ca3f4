"""A DbtDag whose dbt test fails, which stops the Airflow tasks below it."""

from cosmos import DbtDag
from dbt_shop import CONFIG, SCHEDULE

dag = DbtDag(dag_id="dbt_dag", operator_args={"vars": {"products": ["mug"]}}, **CONFIG, **SCHEDULE)
