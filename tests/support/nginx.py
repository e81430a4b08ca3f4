"""The system's nginx, as a proxy in front of a test's servers."""

import os
import re
import shutil
import signal
from contextlib import contextmanager

from support.command import CHECKOUT, clean_environment, write

from orchestrator.standalone.child_process import ChildProcess, StopPolicy

_FRAME = """
    daemon off; master_process off; pid nginx.pid; events {}
    http {
        access_log off;
        client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
        uwsgi_temp_path tmp; scgi_temp_path tmp;
        %s
    }
"""


def shipped_example(certificate, port, server_port, root="/orchestrator"):
    """`deploy/nginx.conf`, for TLS on this port of loopback."""
    text = (CHECKOUT / "deploy" / "nginx.conf").read_text()
    text = re.sub(r"/etc/nginx/tls/flows\.\w+", str(certificate), text)
    text = text.replace("listen 443", f"listen 127.0.0.1:{port}")
    return text.replace(":8080", f":{server_port}").replace("/orchestrator/", f"{root}/")


@contextmanager
def nginx(folder, http_block, port):
    """Runs it, once it listens on `port`."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    settings = write(folder / "nginx.conf", _FRAME % http_block)
    process = ChildProcess(
        "nginx",
        [program, "-p", str(folder), "-e", "stderr", "-c", str(settings)],
        logs=folder,
        environment=clean_environment(),
        stopping=StopPolicy(ask=signal.SIGKILL),
    )
    try:
        process.wait_until(lambda: process.listens_on(port), 60)
        yield
    finally:
        process.stop()
