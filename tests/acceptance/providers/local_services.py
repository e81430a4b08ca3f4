"""S3, SSH and a stand-in for Docker's API, on loopback. Prints their ports, and serves until its
input closes. It runs in the providers' environment, in a folder of its own.
"""

import asyncio
import base64
import io
import json
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import asyncssh
from moto.server import ThreadedMotoServer

LOOPBACK = "127.0.0.1"


class Docker(BaseHTTPRequestHandler):
    """A container is a plain process, whose /tmp/script files lie in our folder."""

    def do_GET(self):
        *_, name, action = ["", *self.path.partition("?")[0].split("/")]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        containers = self.server.containers
        match action:
            case "_ping":
                self.reply(b"OK")
            case "create":
                containers[name := str(len(containers))] = start_container(json.loads(body))
                self.reply({"Id": name})
            case "wait":
                self.reply({"StatusCode": containers[name].wait()})
            case "stop":
                containers[name].kill()
                Path("stopped").touch()
                self.reply({})
            case "archive":
                self.send_result()
            case "attach":
                self.send_response(200)
                self.end_headers()
            case _:
                self.reply({"ApiVersion": "1.43", "Config": {"Tty": False}})

    do_POST = do_DELETE = do_GET

    def send_result(self):
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
            archive.add("script.out")
        stat = json.dumps({"name": "script.out", "size": Path("script.out").stat().st_size})
        header = {"X-Docker-Container-Path-Stat": base64.b64encode(stat.encode()).decode()}
        self.reply(packed.getvalue(), header)

    def reply(self, body, headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(200)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def start_container(wish):
    variables = dict(entry.split("=", 1) for entry in wish.get("Env") or ())
    command = [part.replace("/tmp/script", "./script") for part in wish["Cmd"]]
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    return subprocess.Popen(command, env={"PATH": path, **variables}, stdout=sys.stderr)


class Login(asyncssh.SSHServer):
    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        return (username, password) == ("ann", "open-sesame")


async def run_command(process):
    done = subprocess.run(process.command, shell=True, capture_output=True, text=True)
    process.stdout.write(done.stdout)
    process.exit(done.returncode)


async def main():
    s3 = ThreadedMotoServer(LOOPBACK, 0, verbose=False)
    s3.start()
    docker = ThreadingHTTPServer((LOOPBACK, 0), Docker)
    docker.containers = {}
    threading.Thread(target=docker.serve_forever, daemon=True).start()
    key = asyncssh.generate_private_key("ssh-ed25519")
    Path("host_key").write_bytes(key.export_public_key())
    ssh = await asyncssh.listen(
        LOOPBACK,
        0,
        server_factory=Login,
        server_host_keys=[key],
        process_factory=run_command,
        sftp_factory=True,
    )
    ports = {"s3": s3.get_host_and_port()[1], "docker": docker.server_port, "ssh": ssh.get_port()}
    print(json.dumps(ports), flush=True)
    await asyncio.to_thread(sys.stdin.read)
    for container in docker.containers.values():
        container.kill()


if __name__ == "__main__":
    asyncio.run(main())
