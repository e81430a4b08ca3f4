"""The form that starts a run."""

import json

from fastapi import APIRouter, Response

from orchestrator.core.validation import parse_conf
from orchestrator.web.dependencies import ClusterDep
from orchestrator.web.pages.dag_page import find_subject
from orchestrator.web.pages.page_request import PageRequestDep
from orchestrator.web.pages.param_form import fields_for, filled_in

router = APIRouter(include_in_schema=False)

_OWN_KEYS = ("conf", "like")


@router.get("/dags/{dag_id}/trigger")
def trigger_page(
    cluster: ClusterDep, request: PageRequestDep, dag_id: str, conf: str = "", like: str = ""
) -> Response:
    """A link fills the form in: with the conf of the run `like`, with `conf`, or param by param."""
    subject = find_subject(cluster, request.caller, dag_id)
    earlier = find_subject(cluster, request.caller, dag_id, like).run if like else None
    given, masked = {}, []
    if earlier:
        true, shown = json.loads(earlier.info.conf), json.loads(earlier.shown_conf)
        given = {key: value for key, value in shown.items() if key in true and true[key] == value}
        masked = [key for key in shown if key not in given]
    params, query = subject.graph.spec.params, request.http.query_params
    linked = {name: text for name, text in query.items() if name not in _OWN_KEYS}
    given |= parse_conf(conf or "{}")
    given |= {n: filled_in(params[n], text).default for n, text in linked.items() if n in params}
    return request.render(
        "trigger.html",
        subject=subject,
        fields=fields_for(params),
        conf=json.dumps(given, ensure_ascii=False),
        like=like,
        masked=masked,
        linked={name: text for name, text in linked.items() if name not in params},
    )
