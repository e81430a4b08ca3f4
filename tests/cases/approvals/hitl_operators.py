# run conf: {"count": 7}
# answer: choose ["blue"] {}
# answer: several ["c", "a"] {}
# answer: form ["OK"] {"count": 3, "note": "fine"}
# answer: approved ["Approve"] {}
# answer: rejected ["Reject"] {}
# answer: rejected_all ["Reject"] {}
# answer: rejected_alone ["Reject"] {}
# answer: rejected_fails ["Reject"] {}
# answer: branch ["Go left"] {}
# answer: each[0] ["Approve"] {}
# answer: each[1] ["Reject"] {}
# answer: own ["x"] {"count": 2}
# answer: bare ["y"] {"n": 4}
from datetime import datetime, timedelta

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.hitl import (
    ApprovalOperator,
    HITLBranchOperator,
    HITLEntryOperator,
    HITLOperator,
)
from airflow.sdk import DAG, BaseNotifier, BaseOperator, Param, task
from airflow.sdk.exceptions import TaskAwaitingInput
from airflow.sdk.execution_time.hitl import upsert_hitl_detail

TIMES = ("responded_at", "timeout_datetime")
SOON = timedelta(seconds=0.2)


class KeepLink(BaseNotifier):
    def notify(self, context):
        link = HITLOperator.generate_link_to_ui_from_context(
            context=context, base_url="https://flows.example", options=["blue"]
        )
        context["ti"].xcom_push("link", [context["task"].subject, link])


class Own(HITLOperator):
    def execute_complete(self, context, event):
        super().execute_complete(context, event)
        summary = {k: v for k, v in self.hitl_summary.items() if k not in TIMES}
        return [sorted(event), event["timedout"], summary, context["params"]]


class Bare(BaseOperator):
    def execute(self, context):
        form = {"n": {"value": 1, "description": None, "schema": {"type": "integer"}}}
        upsert_hitl_detail(ti_id=context["ti"].id, options=["x", "y"], subject="s", params=form)
        raise TaskAwaitingInput(method_name="go_on", kwargs={"kept": [1]})

    def go_on(self, context, kept, event):
        return [kept, event["chosen_options"], event["params_input"]]


with DAG("hitl_operators", start_date=datetime(2024, 1, 1), params={"of_dag": "unseen"}):
    choose = HITLOperator(
        task_id="choose",
        subject="For {{ ds }}, {{ params.of_dag }}",
        options=["red", "blue"],
        notifiers=KeepLink(),
    )
    HITLOperator(task_id="several", subject="s", options=["a", "b", "c"], multiple=True)
    fields = {"count": Param(1, type="integer", minimum=1), "note": "none"}
    HITLEntryOperator(task_id="form", subject="s", params=fields)
    HITLEntryOperator(task_id="form_times_out", subject="s", params=fields, response_timeout=SOON)
    HITLEntryOperator(task_id="no_default", subject="s", params={"why": Param(type="string")})
    HITLOperator(
        task_id="older_timeout", subject="s", options=["a"], defaults="a", execution_timeout=SOON
    )
    silent = HITLOperator(
        task_id="silent",
        subject="s",
        options=["a"],
        response_timeout=SOON,
        retries=1,
        retry_delay=timedelta(0),
    )
    for name, how in {
        "approved": {},
        "rejected": {},
        "rejected_all": {"ignore_downstream_trigger_rules": True},
        "rejected_fails": {"fail_on_reject": True},
    }.items():
        last = EmptyOperator(task_id=f"{name}_last", trigger_rule="all_done")
        gate = ApprovalOperator(task_id=name, subject="s", **how)
        gate >> EmptyOperator(task_id=f"{name}_next") >> last
    ApprovalOperator(task_id="rejected_alone", subject="s")
    HITLBranchOperator(
        task_id="branch",
        subject="s",
        options=["Go left", "right"],
        options_mapping={"Go left": "left"},
    ) >> [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")]
    ApprovalOperator.partial(task_id="each").expand(subject=["first", "second"])
    Bare(task_id="bare")
    Own(task_id="own", subject="s", body="b", options=["x"], params={"count": 1})

    @task(trigger_rule="all_done")
    def afterwards(ti=None):
        answer = ti.xcom_pull("choose")
        return [
            sorted(answer),
            isinstance(answer["responded_at"], datetime),
            ti.xcom_pull("choose", key="link"),
        ]

    [choose, silent] >> afterwards()
