"""Real HTTP and SMTP servers on loopback, each a context manager that records what it gets."""

import email
import email.policy
import json
import socket
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

LOOPBACK = "127.0.0.1"


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes


class ServedInThread:
    """Runs its `_server` for the length of a `with` block."""

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class HttpServer(ServedInThread):
    """`answer(path, ...)` sets what a path replies. Any other path is a 404."""

    def __init__(self):
        self.requests = []
        self._replies = {}
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer((LOOPBACK, 0), _HttpHandler)
        self._server.reply_to = self._reply_to
        self.port = self._server.server_port
        self.url = f"http://{LOOPBACK}:{self.port}"

    def answer(self, path, *replies):
        """Replies are given in turn, and the last for ever: a status, text, bytes or JSON data."""
        self._replies[path] = list(replies)

    def requests_to(self, path):
        return [request for request in self.requests if request.path == path]

    def _reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            replies = self._replies.get(request.path, [404])
            return replies.pop(0) if len(replies) > 1 else replies[0]


class _HttpHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        reply = self.server.reply_to(request)
        status, reply = (reply, "") if isinstance(reply, int) else (200, reply)
        if not isinstance(reply, bytes):
            reply = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass


@dataclass
class Mail:
    sender: str
    recipients: list
    message: Message
    user: str | None

    @property
    def html(self):
        return self.message.get_body(["html"]).get_content()


class SmtpServer:
    """With `login`, a (user, password) pair, it takes mail only from that user.

    With `tls`, an SSL context, it insists on STARTTLS.
    """

    def __init__(self, login=None, tls=None):
        self.mails = []
        self._login = login
        self._socket = socket.create_server((LOOPBACK, 0))
        self.port = self._socket.getsockname()[1]
        self._controller = _OnSocket(
            self._socket,
            self,
            hostname=LOOPBACK,
            port=self.port,
            server_hostname="mail.test",
            authenticator=self._authenticate,
            auth_required=bool(login),
            auth_require_tls=bool(tls),
            tls_context=tls,
            require_starttls=bool(tls),
        )
        # The environment that makes tasks send their mail here.
        self.settings = {
            "AIRFLOW__SMTP__SMTP_HOST": LOOPBACK,
            "AIRFLOW__SMTP__SMTP_PORT": str(self.port),
            "AIRFLOW__SMTP__SMTP_STARTTLS": str(bool(tls)),
        }

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    def _authenticate(self, server, session, envelope, mechanism, data):
        given = (data.login.decode(), data.password.decode())
        return AuthResult(success=given == self._login, handled=False, auth_data=given[0])

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.mails.append(Mail(envelope.mail_from, envelope.rcpt_tos, message, session.auth_data))
        return "250 OK"


class _OnSocket(Controller):
    """Serves a socket that is bound already, so that no other test can take its port."""

    def __init__(self, listener, *args, **options):
        super().__init__(*args, **options)
        self._listener = listener

    def _create_server(self):
        return self.loop.create_server(self._factory_invoker, sock=self._listener)
