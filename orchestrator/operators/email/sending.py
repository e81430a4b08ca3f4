"""Sending email: from Python, as an operator, and as a task's alert."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, Unpack

from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.config.airflow_defaults import SMTP_BACKEND
from orchestrator.authoring.current import Context, redacted
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.authoring.logs import task_log
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.authoring.tasks.keywords import OperatorKeywords
from orchestrator.operators.email.smtp import find_server, mail_connection

Addresses = str | Iterable[str] | None


def send_email(to: Addresses, subject: str, html_content: str, *args: Any, **options: Any) -> Any:
    """Send an email with `send_email_smtp`, or with AIRFLOW__EMAIL__EMAIL_BACKEND if set."""
    is_smtp = conf.get("email", "email_backend") == SMTP_BACKEND
    backend = send_email_smtp if is_smtp else conf.getimport("email", "email_backend")
    return backend(to, subject, html_content, *args, **options)


def send_email_smtp(
    to: Addresses,
    subject: str,
    html_content: str,
    files: Iterable[str] | None = None,
    dryrun: bool = False,
    cc: Addresses = None,
    bcc: Addresses = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    conn_id: str | None = None,
    custom_headers: Mapping[str, Any] | None = None,
    from_email: str | None = None,
    **for_other_backends: Any,
) -> None:
    from orchestrator.operators.email.message import build_message, parse_addresses

    people = {"To": parse_addresses(to), "Cc": parse_addresses(cc)}
    recipients = [address for _, address in people["To"] + people["Cc"] + parse_addresses(bcc)]
    if not recipients:
        raise AirflowException("The email has no recipient.")
    if dryrun:
        task_log.info("A dry run: no email is sent to %s.", ", ".join(recipients))
        return
    server = find_server(conn_id)
    people["From"] = parse_addresses(from_email or server.sender)
    if len(people["From"]) != 1:
        raise AirflowException("An email needs exactly one sender.")
    message = build_message(
        people=people,
        subject=subject,
        html=str(html_content),
        files=[files] if isinstance(files, str) else files or (),
        subtype=mime_subtype,
        charset=mime_charset,
        headers=custom_headers or {},
    )
    refused = server.send(people["From"][0][1], recipients, message)
    task_log.info("Sent an email to %s.", ", ".join(a for a in recipients if a not in refused))
    if refused:
        task_log.warning("The mail server refused %s.", ", ".join(refused))


def send_task_alert(task: BaseOperator, context: Context, exception: object) -> None:
    """Tells `task.email` of a failed try. If it cannot, it says why in the log."""
    try:
        send_email(task.email, *_alert(task, context, exception))
    except Exception as error:
        task_log.warning("The alert email was not sent. %s", error)


def _alert(task: BaseOperator, context: Context, exception: object) -> tuple[str, str]:
    """The subject and the HTML of the email about a failed try."""
    ti = context["ti"]
    cause = str(exception)
    if isinstance(exception, BaseException):
        cause = f"{type(exception).__name__}: {cause}"
    name = f"{ti.dag_id}.{ti.task_id}" + (f"[{ti.map_index}]" if ti.map_index >= 0 else "")
    state = getattr(ti.state, "value", ti.state)
    subject = f"Task alert: {name} is {state} in run {ti.run_id}"
    html = (
        f"<p>Try {ti.try_number} of {ti.max_tries + 1} of <b>{escape(name)}</b> failed in run "
        f"{escape(ti.run_id)}.</p>\n<pre>{escape(redacted(cause))}</pre>\n"
    )
    if ti.log_url:
        html += f'<p><a href="{escape(ti.log_url)}">Open the log</a></p>\n'
    values = {
        "exception": exception,
        "exception_html": escape(redacted(str(exception))).replace("\n", "<br>"),
        "try_number": ti.try_number,
        "max_tries": ti.max_tries,
    }

    def custom(setting: str) -> str | None:
        path = conf.get("email", setting, fallback=None)
        names = ChainMap(values, context)
        return path and redacted(
            str(task.render_template(Path(path).read_text("utf-8-sig"), names))
        )

    return custom("subject_template") or subject, custom("html_content_template") or html


class EmailOperator(BaseOperator):
    """Sends an email."""

    template_fields: Sequence[str] = (
        *("to", "cc", "bcc", "from_email", "subject", "html_content", "files"),
        *("custom_headers", "mime_subtype", "mime_charset", "conn_id"),
    )
    template_ext: Sequence[str] = (".html",)

    def __init__(
        self,
        *,
        to: Addresses,
        subject: str | None = None,
        html_content: str | None = None,
        from_email: str | None = None,
        files: Iterable[str] | None = None,
        cc: Addresses = None,
        bcc: Addresses = None,
        mime_subtype: str = "mixed",
        mime_charset: str = "utf-8",
        conn_id: str | None = None,
        custom_headers: Mapping[str, Any] | None = None,
        **kwargs: Unpack[OperatorKeywords],
    ) -> None:
        super().__init__(**kwargs)
        self.to = to
        self.subject = subject
        self.html_content = html_content
        self.from_email = from_email
        self.files = files or []
        self.cc = cc
        self.bcc = bcc
        self.mime_subtype = mime_subtype
        self.mime_charset = mime_charset
        self.conn_id = conn_id
        self.custom_headers = custom_headers

    def execute(self, context: Context) -> None:
        send_email(
            self.to,
            self._own_or_default("subject", context),
            self._own_or_default("html_content", context),
            files=self.files,
            cc=self.cc,
            bcc=self.bcc,
            mime_subtype=self.mime_subtype,
            mime_charset=self.mime_charset,
            conn_id=self.conn_id,
            custom_headers=self.custom_headers,
            from_email=self.from_email,
        )

    def _own_or_default(self, name: str, context: Context) -> str:
        if (own := getattr(self, name)) is not None:
            return str(own)
        connection = mail_connection(self.conn_id)
        path = connection.extra_dejson.get(f"{name}_template") if connection else None
        if not path:
            raise AirflowException(f"Give {name}, or {name}_template in the connection's extra.")
        return str(self.render_template(Path(path).read_text("utf-8-sig"), context))
