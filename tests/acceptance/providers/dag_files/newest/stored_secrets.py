import json

from airflow.providers.amazon.aws.hooks.secrets_manager import SecretsManagerHook
from airflow.providers.amazon.aws.hooks.ssm import SsmHook
from airflow.providers.amazon.aws.secrets.systems_manager import SystemsManagerParameterStoreBackend
from airflow.sdk import DAG, BaseHook, Variable, task

with DAG("stored_secrets", default_args={"queue": "secrets"}):

    @task
    def store():
        shop = {"conn_type": "postgres", "user": "ann", "pass": "kept-by-aws"}
        secrets = SecretsManagerHook().conn
        secrets.create_secret(Name="airflow/connections/in_aws", SecretString=json.dumps(shop))
        secrets.create_secret(Name="airflow/variables/region", SecretString="from aws")
        SsmHook().conn.put_parameter(Name="/airflow/variables/size", Value="7", Type="String")

    @task
    def read():
        found = [BaseHook.get_connection(name) for name in ("in_vault", "in_aws", "lite")]
        print("passwords:", found[0].password, found[1].password)
        parameters = SystemsManagerParameterStoreBackend(region_name="us-east-1")
        return [
            [each.conn_type for each in found],
            [Variable.get("colour"), Variable.get("region"), parameters.get_variable("size")],
        ]

    store() >> read()
