from airflow.sdk import Asset, asset


@asset(schedule="@daily", uri="s3://lake/orders")
def orders():
    pass


@asset(schedule=orders)
def summary(self, context, orders, factor=2):
    return [self.name, context["ds"], orders.uri, factor]


@asset.multi(schedule=summary, outlets=[Asset("north"), Asset("south")])
def split():
    pass
