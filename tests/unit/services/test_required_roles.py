"""Each use case checks the caller's role itself, whatever route or command has led to it."""

import importlib
import inspect
import pkgutil

import pytest

from orchestrator import services
from orchestrator.core.permissions import Principal, Role

OPERATOR = {
    *(
        "submitting.check_submitter",
        "submitting.submit",
        "submitting.roll_back",
        "submitting.reload",
    ),
    *("previewing.start", "previewing.get"),
    *("pausing.switch", "deleting.delete_dag", "triggering.trigger_run"),
    *("pools.write", "pools.rename", "pools.delete_many"),
    *("deleting.delete_run", "xcom_entries.write", "xcom_entries.delete"),
    *("definitions.render", "schedules.outlook", "stages.record_progress", "stages.resume"),
    *("clear_mark_cancel.clear", "clear_mark_cancel.apply", "clear_mark_cancel.newest_version"),
    *("pools.set_many", "pools.delete", "approvals.answer", "assets.update"),
}
OPERATOR_MODULES = {
    *("range_clears", "batch_clears", "rerunning"),
    "variables",
    "connections",
    "connection_tests",
    "notes",
    "backfilling",
    "asset_changes",
    "asset_state",
    "copying",
    "task_changes",
    "task_state",
}
VIEWER_MODULES = {
    *("overview", "failure_groups", "run_browsing", "scope"),
    *("asset_browsing", "asset_waits", "dependencies"),
    *("bundle_queries", "dag_queries", "run_queries", "task_queries"),
    *("code_versions", "source_code", "explaining", "task_logs", "tries", "monitoring"),
    *("backfill_queries", "asset_queries", "approval_queries", "load_errors"),
    *("dag_search", "run_search", "instance_search", "own_runs", "histories"),
    *("replayed_tries", "replay_files", "replay_inputs"),
}
VIEWER = {
    *("pools.list_pools", "pools.get_pool", "worker_admin.list_workers"),
    "dag_figures.list_figures",
    *("pools.list_missing", "pools.list_with_slots", "pools.get_with_slots"),
    *("xcom_entries.search", "xcom_entries.read", "xcom_entries.read_results"),
    *("definitions.list_links", "schedules.next_run", "stages.get_standing"),
    *("approvals.list_open", "approvals.get_latest", "assets.list_assets", "assets.get_asset"),
}
# Anyone may log in as themselves, and `audited` only names the caller.
NEED_NO_ROLE = {"authentication.create_link", "authentication.start_session", "audit_trail.audited"}
# A step of use cases that have checked the role.
NEED_NO_ROLE |= {"stages.lock"}
# The decision itself, which use cases ask once they have checked the role.
DECIDING_MODULES = {"dag_access", "version_access", "ownership"}


def use_cases():
    for found in pkgutil.walk_packages(services.__path__, f"{services.__name__}."):
        if found.name.rpartition(".")[2] in DECIDING_MODULES:
            continue
        for name, function in vars(importlib.import_module(found.name)).items():
            is_own = inspect.isfunction(function) and function.__module__ == found.name
            if is_own and name[0] != "_" and "caller" in inspect.signature(function).parameters:
                yield f"{found.name.rpartition('.')[2]}.{name}", function


USE_CASES = {name: function for name, function in use_cases() if name not in NEED_NO_ROLE}


class RoleAskedFor(Exception):
    pass


class Nobody(Principal):
    def require(self, role):
        raise RoleAskedFor(role)


def test_the_use_cases_are_found():
    assert USE_CASES.keys() > OPERATOR | VIEWER


@pytest.mark.parametrize("name", USE_CASES)
def test_a_use_case_asks_for_its_role_before_it_touches_anything(name):
    arguments = dict.fromkeys(inspect.signature(USE_CASES[name]).parameters)
    with pytest.raises(RoleAskedFor) as asked:
        USE_CASES[name](**arguments | {"caller": Nobody("nobody", "team", ())})
    module = name.partition(".")[0]
    only_reads = name in VIEWER or module in VIEWER_MODULES
    operates = name in OPERATOR or module in OPERATOR_MODULES
    expected = Role.VIEWER if only_reads else Role.OPERATOR if operates else Role.ADMIN
    assert asked.value.args == (expected,)
