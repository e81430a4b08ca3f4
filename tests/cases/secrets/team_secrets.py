from airflow.secrets import BaseSecretsBackend


class TeamBackend(BaseSecretsBackend):
    def __init__(self, prefix):
        self.prefix = prefix

    def get_conn_value(self, conn_id):
        if conn_id.startswith("broken"):
            raise TimeoutError("the vault is sealed")
        return {
            "team/shop": "postgres://ann:s3cr3t%2Fpw@db.shop.test:5433/orders?sslmode=require",
            "team/api": '{"conn_type": "http", "host": "api.shop.test", "extra": {"page": 5}}',
            "team/empty": "",
        }.get(self.build_path(self.prefix, conn_id))

    def get_variable(self, key):
        if key.startswith("broken"):
            raise TimeoutError("the vault is sealed")
        return {"both": "backend", "empty": "", "sizes": '{"rows": 3}'}.get(key)

    def get_config(self, key):
        return {"alerts": "from-the-backend"}.get(key)
