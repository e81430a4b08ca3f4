"""Where mail is handed over: the server in AIRFLOW__SMTP__*, or that of a connection."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from orchestrator.authoring import current
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.config.connections import Connection
from orchestrator.authoring.exceptions import AirflowException, Unsupported
from orchestrator.core.spec.dag import Dialect

if TYPE_CHECKING:
    import smtplib

_SSL_PORT = 465
_PLAIN_PORTS = (25, 587)


class NoMailServer(AirflowException):
    """Neither the environment nor a connection names a mail server."""


@dataclass(frozen=True)
class MailServer:
    """An SMTP server, and how to log in to it."""

    host: str
    port: int
    ssl: bool
    starttls: bool
    verifies: bool
    timeout: float
    tries: int
    sender: str
    user: str | None
    password: str | None = field(repr=False)

    def send(self, sender: str, recipients: list[str], message: bytes) -> dict[str, Any]:
        """Send a message, and return the recipients that were refused. Raises if all were."""
        try:
            with self._connect() as client:
                if self.starttls and not self.ssl:
                    client.starttls(context=self._tls())
                if self.user and self.password:
                    client.login(self.user, self.password)
                return client.sendmail(sender, recipients, message)
        except OSError as error:
            raise AirflowException(
                f"The mail server at {self.host}:{self.port} did not take the email: {error}"
            ) from None

    def _connect(self) -> "smtplib.SMTP":
        import smtplib

        for _ in range(self.tries - 1):
            with suppress(smtplib.SMTPServerDisconnected):
                return self._connect_once()
        return self._connect_once()

    def _connect_once(self) -> "smtplib.SMTP":
        import smtplib

        if self.ssl:
            return smtplib.SMTP_SSL(self.host, self.port, timeout=self.timeout, context=self._tls())
        return smtplib.SMTP(self.host, self.port, timeout=self.timeout)

    def _tls(self) -> Any:
        import ssl

        # Given no context, smtplib encrypts without checking the certificate.
        return ssl.create_default_context() if self.verifies else None


def mail_connection(conn_id: str | None) -> Connection | None:
    """The connection for mail. In Airflow 3's dialect, any but the default one must exist."""
    default = conf.get("email", "email_conn_id")
    if conn_id and conn_id != default and current.dialect() is Dialect.AIRFLOW_3:
        return Connection.get(conn_id)
    return Connection.find(conn_id or default)


def find_server(conn_id: str | None) -> MailServer:
    """Choose the mail server, from the settings or from a connection.

    If both name a host, the settings win in Airflow 2's dialect and the connection in 3's.
    """
    connection = mail_connection(conn_id)
    configured = conf.get("smtp", "smtp_host", fallback=None)
    if (
        connection
        and connection.host
        and not (configured and current.dialect() is Dialect.AIRFLOW_2)
    ):
        return _of_connection(connection)
    if configured:
        return _of_settings(connection)
    name = conn_id or conf.get("email", "email_conn_id")
    raise NoMailServer(
        "No mail server is configured. Set AIRFLOW__SMTP__SMTP_HOST on the workers, "
        f"or add the connection {name!r} with a host."
    )


def _of_settings(connection: Connection | None) -> MailServer:
    user, password = (connection.login, connection.password) if connection else (None, None)
    if not (user and password):
        user = conf.get("smtp", "smtp_user", fallback=None)
        password = conf.get("smtp", "smtp_password", fallback=None)
    return MailServer(
        host=conf.get("smtp", "smtp_host"),
        port=conf.getint("smtp", "smtp_port"),
        ssl=conf.getboolean("smtp", "smtp_ssl"),
        starttls=conf.getboolean("smtp", "smtp_starttls"),
        verifies=conf.get("email", "ssl_context") != "none",
        timeout=conf.getfloat("smtp", "smtp_timeout"),
        tries=conf.getint("smtp", "smtp_retry_limit"),
        sender=_configured_sender(),
        user=user,
        password=password,
    )


def _of_connection(connection: Connection) -> MailServer:
    extra = connection.extra_dejson
    if extra.get("auth_type", "basic") != "basic":
        raise Unsupported("Mail is sent with a login and password. OAuth needs the smtp provider.")
    ssl = not _is_set(extra.get("disable_ssl")) and connection.port not in _PLAIN_PORTS
    return MailServer(
        host=connection.host or "",
        port=connection.port or (_SSL_PORT if ssl else _PLAIN_PORTS[0]),
        ssl=ssl,
        starttls=not _is_set(extra.get("disable_tls")),
        verifies=extra.get("ssl_context") != "none",
        timeout=float(extra.get("timeout", conf.get("smtp", "smtp_timeout"))),
        tries=int(extra.get("retry_limit", conf.get("smtp", "smtp_retry_limit"))),
        sender=extra.get("from_email") or _configured_sender(),
        user=connection.login,
        password=connection.password,
    )


def _configured_sender() -> str:
    return str(conf.get("email", "from_email", fallback=None) or conf.get("smtp", "smtp_mail_from"))


def _is_set(flag: object) -> bool:
    return str(flag).lower() in ("true", "1", "on", "yes")
