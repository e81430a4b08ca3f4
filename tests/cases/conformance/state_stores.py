from datetime import datetime, timedelta

from airflow.sdk import DAG, NEVER_EXPIRE, Asset, BaseOperator, ResumableJobMixin, Variable, task

ORDERS = Asset("state_stores_orders", uri="file:///state_stores/orders")
OTHER = Asset("state_stores_other")
AGAIN = {"retries": 1, "retry_delay": timedelta(0)}


def error_of(act):
    try:
        act()
    except Exception as error:
        return type(error).__name__


class Job(ResumableJobMixin, BaseOperator):
    def __init__(self, *, status, **kwargs):
        super().__init__(**kwargs)
        self.status = status

    def execute(self, context):
        return self.execute_resumable(context)

    def submit_job(self, context):
        return f"job of try {context['ti'].try_number}"

    def get_job_status(self, external_id, context):
        return self.status

    def is_job_active(self, status):
        return status == "active"

    def is_job_succeeded(self, status):
        return status == "done"

    def poll_until_complete(self, external_id, context):
        if context["ti"].try_number == 1:
            raise ConnectionError("lost it")
        return f"polled {external_id}"

    def get_job_result(self, external_id, context):
        return f"result of {external_id}"


with DAG("state_stores", start_date=datetime(2024, 1, 1)):

    @task(**AGAIN)
    def keeps(number, task_state_store=None, ti=None, **context):
        store = task_state_store
        if ti.try_number == 1:
            store.set("cursor", {"at": [number, 1.5]}, retention=NEVER_EXPIRE)
            store.set("flag", False, retention=timedelta(hours=1))
            store.set("gone", 1)
            store.delete("gone")
            raise RuntimeError("once more")
        found = [store.get("cursor"), store.get("flag"), store.get("gone", "default")]
        store.clear()
        refusal = error_of(lambda: store.set("nothing", None))
        return [*found, store.get("cursor"), refusal, "asset_state_store" in context]

    @task(outlets=[ORDERS])
    def writes(asset_state_store=None):
        asset_state_store.set("watermark", 41)

    @task(inlets=[ORDERS, OTHER])
    def reads(asset_state_store=None):
        return [
            asset_state_store[ORDERS].get("watermark"),
            asset_state_store[Asset.ref(name=ORDERS.name)].get("watermark"),
            asset_state_store[OTHER].get("watermark"),
            error_of(lambda: asset_state_store.get("watermark")),
            error_of(lambda: asset_state_store[Asset("state_stores_unknown")]),
        ]

    @task
    def lists_keys():
        for key in ("state_stores_a", "state_stores_b", "stateXstores_c"):
            Variable.set(key, "1")
        return sorted(Variable.keys(prefix="state_stores_"))

    keeps.expand(number=[1, 2])
    writes() >> reads()
    lists_keys()
    for status in ("active", "done", "failed"):
        Job(task_id=f"job_{status}", status=status, **AGAIN)
    Job(task_id="job_not_durable", status="done", default_args={"durable": False}, **AGAIN)
