import json
import ssl

import pytest
from support.certificates import write_certificate
from support.servers import LOOPBACK, SmtpServer


@pytest.fixture(scope="module")
def sent(run_file):
    with SmtpServer() as server:
        env = server.settings | {"AIRFLOW_VAR_API_KEY": "k3y&<more>"}
        tasks, _ = run_file("email_tasks", airflow=2, env=env)
    return tasks, server.mails


@pytest.fixture
def report(sent):
    (mail,) = [mail for mail in sent[1] if "ann@shop.test" in mail.recipients]
    return mail


@pytest.fixture
def certificate(tmp_path):
    return write_certificate(tmp_path / "mail.pem")


def test_an_email_arrives_rendered_with_its_attachment(report):
    assert report.html == "<b>2024-03-05 ☕</b>"
    assert report.message["To"] == "Zoë <zoe@shop.test>, ann@shop.test"
    assert [part.get_filename() for part in report.message.iter_attachments()] == ["email_tasks.py"]


def test_a_blind_copy_is_delivered_and_not_shown(report):
    assert report.recipients == [f"{name}@shop.test" for name in ("zoe", "ann", "cc", "hidden")]
    assert "hidden@" not in str(report.message.items())


def test_no_text_can_add_a_header(sent, report):
    assert report.message["Subject"] == "Café 2024-03-05 Bcc: thief@shop.test"
    assert "Bcc" not in report.message and "X-Admin" not in report.message
    assert "not an email address" in sent[0]["bad_address"]["reason"]


def test_each_failed_try_sends_an_alert_in_which_the_error_stays_text(sent):
    alerts = sorted(mail.html for mail in sent[1] if mail.recipients == ["ops@shop.test"])
    assert len(alerts) == 2 and "Try 1 of 2" in alerts[0] and "Try 2 of 2" in alerts[1]
    assert all("&lt;script&gt;" in html and "<script>" not in html for html in alerts)
    assert all("***" in html and "k3y" not in html for html in alerts)


def test_without_a_server_the_operator_fails_and_an_alert_says_so_in_the_log(run_file):
    tasks, log = run_file("email_tasks", airflow=2)
    assert "AIRFLOW__SMTP__SMTP_HOST" in tasks["report"]["reason"]
    assert "The alert email was not sent. No mail server is configured" in log


@pytest.mark.parametrize("trusted", [True, False])
def test_a_connection_logs_in_only_over_tls_to_a_server_it_trusts(run_file, certificate, trusted):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate)
    with SmtpServer(login=("ann", "s3cret"), tls=tls) as server:
        connection = {"host": LOOPBACK, "port": server.port, "login": "ann", "password": "s3cret"}
        extra = {"disable_ssl": True, "from_email": "dags@shop.test"}
        env = {
            "AIRFLOW_CONN_SMTP_DEFAULT": json.dumps({**connection, "extra": extra}),
            "SSL_CERT_FILE": certificate if trusted else None,
        }
        tasks, _ = run_file("email_tasks", env=env)
    senders = {(mail.user, mail.sender) for mail in server.mails}
    assert senders == ({("ann", "dags@shop.test")} if trusted else set())
    assert trusted or "CERTIFICATE_VERIFY_FAILED" in tasks["report"]["reason"]
