"""The operators that ask a person to choose, to approve, or to fill in a form."""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Required, Unpack
from urllib.parse import quote, urlencode, urlsplit

from orchestrator.authoring import current
from orchestrator.authoring.config import timezone
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.current import Context
from orchestrator.authoring.extensions.triggers import TaskAwaitingInput
from orchestrator.authoring.params import Param, ParamsDict
from orchestrator.authoring.tasks.arguments import as_list, time_limit
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.authoring.tasks.keywords import OperatorKeywords
from orchestrator.operators.approvals.requests import (
    HITLRejectException,
    HITLTimeoutError,
    HITLTriggerEventError,
    HITLUser,
    upsert_hitl_detail,
)
from orchestrator.operators.branching import BranchMixIn, SkipMixin, result_of_skipping

_LOG_PAGE = re.compile(r"(https?://.+)/dags/[^/]+/runs/[^/]+/tasks/[^/]+/log\?.*")


class _RequestKeywords(OperatorKeywords, total=False):
    subject: Required[str]
    body: str | None
    defaults: str | list[str] | None
    notifiers: Any
    assigned_users: HITLUser | list[HITLUser] | None
    response_timeout: timedelta | None


class _ChoiceKeywords(_RequestKeywords, total=False):
    options: list[str]
    multiple: bool


class HITLOperator(BaseOperator):
    """Asks a person to choose among options, and waits without a slot. Its params are a form."""

    template_fields: Sequence[str] = ("subject", "body")

    def __init__(
        self,
        *,
        subject: str,
        options: list[str],
        body: str | None = None,
        defaults: str | list[str] | None = None,
        multiple: bool = False,
        notifiers: Any = None,
        assigned_users: HITLUser | list[HITLUser] | None = None,
        response_timeout: timedelta | None = None,
        **kwargs: Unpack[OperatorKeywords],
    ) -> None:
        super().__init__(**kwargs)
        if not response_timeout:  # its older name
            response_timeout, self.execution_timeout = self.execution_timeout, None
        self.response_timeout = time_limit("response_timeout", response_timeout)
        self.subject = subject
        self.body = body
        self.options = options
        self.defaults = [defaults] if isinstance(defaults, str) else defaults
        self.multiple = multiple
        self.notifiers = as_list(notifiers)
        users = [assigned_users] if isinstance(assigned_users, dict) else assigned_users
        if not all(isinstance(u, Mapping) and u.keys() >= {"id", "name"} for u in users or ()):
            raise ValueError('Each of assigned_users must be like {"id": "ada", "name": "Ada"}.')
        self.assigned_users = users
        self.hitl_summary_extra: dict[str, Any] = {}
        self.validate_options()
        self.validate_params()
        self.validate_defaults()

    def validate_options(self) -> None:
        if not self.options or isinstance(self.options, str):
            raise ValueError("options must be a list with at least one text.")

    def validate_params(self) -> None:
        if "_options" in (self._params or ()):
            raise ValueError("A param cannot be named '_options', which links use for the options.")

    def validate_defaults(self) -> None:
        if unknown := [each for each in self.defaults or () if each not in self.options]:
            raise ValueError(f"The defaults {unknown} are not among the options {self.options}.")
        if len(self.defaults or ()) > 1 and not self.multiple:
            raise ValueError("Several defaults need multiple=True.")

    def validate_chosen_options(self, chosen_options: list[str]) -> None:
        if unknown := [each for each in chosen_options if each not in self.options]:
            raise ValueError(f"The answers {unknown} are not among the options {self.options}.")

    def validate_params_input(self, params_input: Mapping[str, Any]) -> None:
        if self.params and params_input and set(self.params) != set(params_input):
            raise ValueError(f"The answer has the params {[*params_input]}, not {[*self.params]}.")
        for name, value in params_input.items():
            self.params[name] = value

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        """Also narrow `params` to the form: the task's own, with what the run's conf gives them."""
        super().render_template_fields(context, jinja_env)
        values, own = self.params, ParamsDict(self._params)
        if self._original:  # an `__init__` may have added to them
            added = self._original.params.items()
            own.update({name: each for name, each in added if name not in self.dag.params})
        own.update({name: values[name] for name in own if name in values})
        self.params = own
        self.hitl_summary_extra = dict(self.hitl_summary_extra)

    @property
    def serialized_params(self) -> dict[str, dict[str, Any]]:
        params = ParamsDict(self.params).items()
        return {name: _parts_of(param) for name, param in params}

    @property
    def hitl_summary(self) -> dict[str, Any]:
        """The request and, later, its answer, for listeners."""
        names = ("subject", "body", "options", "defaults", "multiple", "assigned_users")
        return {
            **{name: getattr(self, name) for name in names},
            "serialized_params": self.serialized_params or None,
            **self.hitl_summary_extra,
        }

    def execute(self, context: Context) -> Any:
        timeout = self.response_timeout or None
        self.hitl_summary_extra["timeout_datetime"] = (
            timeout and (timezone.utcnow() + timeout).isoformat()
        )
        upsert_hitl_detail(
            context["ti"].id,
            self.options,
            self.subject,
            self.body,
            self.defaults,
            self.multiple,
            self.serialized_params,
            self.assigned_users,
        )
        for notifier in () if current.is_replay() else self.notifiers:
            notifier(context)
        raise TaskAwaitingInput(method_name="execute_complete", timeout=timeout)

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        if "error" in event:
            self.hitl_summary_extra["error_type"] = event["error_type"]
            self.process_trigger_event_error(event)
        answer = {
            "chosen_options": event["chosen_options"],
            "params_input": event["params_input"] or {},
            "responded_at": event["responded_at"],
            "responded_by_user": event["responded_by_user"],
        }
        self.validate_chosen_options(answer["chosen_options"])
        self.validate_params_input(answer["params_input"])
        self.hitl_summary_extra.update(answer, responded_at=answer["responded_at"].isoformat())
        return answer

    def process_trigger_event_error(self, event: dict[str, Any]) -> None:
        raise (HITLTimeoutError if event["error_type"] == "timeout" else HITLTriggerEventError)(
            event
        )

    def generate_link_to_ui(
        self,
        *,
        task_instance: Any,
        base_url: str | None = None,
        options: str | list[str] | None = None,
        params_input: dict[str, Any] | None = None,
    ) -> str:
        """The address of the form, perhaps with options chosen and fields filled in."""
        ti, chosen = task_instance, as_list(options or None)
        self.validate_chosen_options(chosen)
        if unknown := [name for name in params_input or () if name not in self.params]:
            raise ValueError(f"The task has no params {unknown}.")
        query = {"_options": chosen} if chosen else {}
        query |= {**(params_input or {}), "map_index": ti.map_index}
        if base_url:
            server = "{0.scheme}://{0.netloc}".format(urlsplit(base_url))
        else:
            page = _LOG_PAGE.fullmatch(getattr(ti, "log_url", None) or "")
            server = page[1] if page else conf.get("api", "base_url").rstrip("/")
        path = f"/dags/{ti.dag_id}/runs/{ti.run_id}/tasks/{ti.task_id}/required_actions"
        return f"{server}{quote(path, safe='/:+')}?{urlencode(query)}"

    @staticmethod
    def generate_link_to_ui_from_context(
        *,
        context: Context,
        base_url: str | None = None,
        options: list[str] | None = None,
        params_input: dict[str, Any] | None = None,
    ) -> str:
        if not isinstance(task := context["task"], HITLOperator):
            raise ValueError(f"{task.task_id!r} is no HITLOperator, and so has no form to link to.")
        return task.generate_link_to_ui(
            task_instance=context["task_instance"],
            base_url=base_url,
            options=options,
            params_input=params_input,
        )


def _parts_of(param: Param) -> dict[str, Any]:
    return {**param.dump(), "source": "task"}


class ApprovalOperator(HITLOperator, SkipMixin):
    """Asks for "Approve" or "Reject". A rejection skips the tasks after it, or fails this one."""

    APPROVE = "Approve"
    REJECT = "Reject"
    FIXED_ARGS: Sequence[str] = ["options", "multiple"]
    skips: Any = "children"

    def __init__(
        self,
        *,
        ignore_downstream_trigger_rules: bool = False,
        fail_on_reject: bool = False,
        **kwargs: Unpack[_RequestKeywords],
    ) -> None:
        if given := [name for name in self.FIXED_ARGS if name in kwargs]:
            raise ValueError(f"ApprovalOperator takes no {given[0]}. For that, use HITLOperator.")
        super().__init__(options=[self.APPROVE, self.REJECT], multiple=False, **kwargs)
        self.ignore_downstream_trigger_rules = ignore_downstream_trigger_rules
        self.fail_on_reject = fail_on_reject
        self.skips = "descendants" if ignore_downstream_trigger_rules else "children"
        self.hitl_summary_extra.update(
            ignore_downstream_trigger_rules=ignore_downstream_trigger_rules,
            fail_on_reject=fail_on_reject,
        )

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        answer = super().execute_complete(context=context, event=event)
        self.hitl_summary_extra["approved"] = approved = answer["chosen_options"][0] == self.APPROVE
        if approved:
            return answer
        if self.fail_on_reject:
            by = answer["responded_by_user"]
            raise HITLRejectException(f"It was rejected by {by['name'] if by else 'its timeout'}.")
        task, ti = context["task"], context["ti"]
        all_below = self.ignore_downstream_trigger_rules
        below = (task.get_flat_relatives if all_below else task.get_direct_relatives)(
            upstream=False
        )
        self.skip(ti=ti, tasks=[each for each in below if not each.is_teardown])
        return result_of_skipping(ti, answer)


class HITLBranchOperator(HITLOperator, BranchMixIn):
    """Follows the tasks that a person chooses. `options_mapping` turns options into task ids."""

    skips: Any = "branch"

    def __init__(
        self, *, options_mapping: dict[str, str] | None = None, **kwargs: Unpack[_ChoiceKeywords]
    ) -> None:
        super().__init__(**kwargs)
        self.options_mapping = self.hitl_summary_extra["options_mapping"] = options_mapping or {}
        self.validate_options_mapping()

    def validate_options_mapping(self) -> None:
        for option, task_id in self.options_mapping.items():
            if option not in self.options:
                raise ValueError(f"options_mapping has {option!r}, which is not among the options.")
            if not isinstance(task_id, str):
                raise ValueError(f"options_mapping must give a task id, not {task_id!r}.")

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        chosen = super().execute_complete(context=context, event=event)["chosen_options"]
        branches = [self.options_mapping.get(option, option) for option in chosen]
        self.hitl_summary_extra["branches_to_execute"] = branches
        return self.do_branch(context=context, branches_to_execute=branches)


class HITLEntryOperator(HITLOperator):
    """Asks a person to fill in its params. Unless it is given options, its one option is "OK"."""

    OK = "OK"

    def __init__(self, **kwargs: Unpack[_ChoiceKeywords]) -> None:
        if "options" not in kwargs:
            kwargs = {"options": [self.OK], "defaults": [self.OK], **kwargs}
        super().__init__(**kwargs)
