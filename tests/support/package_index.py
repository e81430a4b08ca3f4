"""A package index on loopback, with wheels that are made on the spot."""

import base64
import ssl
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from support.servers import ServedInThread

USER, PASSWORD = "builder", "index-password"


def make_wheel(folder, name, version, requires=(), origin="", tag="py3-none-any"):
    """Its module has `VERSION` and `ORIGIN`."""
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"]
    metadata += (f"Requires-Dist: {line}" for line in requires)
    with zipfile.ZipFile(path := folder / f"{name}-{version}-{tag}.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"VERSION, ORIGIN = {version!r}, {origin!r}")
        wheel.writestr(f"{info}/METADATA", "\n".join(metadata))
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}")
        wheel.writestr(f"{info}/RECORD", "")
    return path


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if self.headers.get("Authorization") != f"Basic {login}":
            return self.send_error(401)
        return super().send_head()

    def end_headers(self):
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def log_message(self, *_):
        pass


class PackageIndex(ServedInThread):
    """It wants a password, which `url` holds."""

    def __init__(self, folder, certificate=None):
        self.folder = folder
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder))
        if certificate:
            (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        scheme = "https" if certificate else "http"
        self.url = f"{scheme}://{USER}:{PASSWORD}@127.0.0.1:{self._server.server_port}/"

    def publish(self, name, version, requires=()):
        make_wheel(self.folder / name.replace("_", "-"), name, version, requires, self.folder.name)
