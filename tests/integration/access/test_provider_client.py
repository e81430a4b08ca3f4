"""The client of the OpenID provider, against the ways in which providers differ."""

import asyncio
import base64
import hashlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey

from orchestrator.core.errors import BadInput, Forbidden, Unreachable
from orchestrator.web.auth import openid_provider
from orchestrator.web.auth.pending_login import PendingLogin

KEY = ECKey.generate_key("P-256", {"kid": "one"})
LOGIN = PendingLogin("state", "nonce", "v" * 64, "https://flows.test/login/sso/callback", "/", 0)
DISCOVERY = "/.well-known/openid-configuration"
SETTINGS = {"CLIENT_ID": "orchestrator", "CLIENT_SECRET": "secret", "ROLES": "staff=viewer"}


class Scripted(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.asked[self.path] = dict(parse_qsl(body)), self.headers["Authorization"]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.answers[self.path]).encode())

    do_POST = do_GET


def configure(monkeypatch, **values):
    for name, value in values.items():
        monkeypatch.setenv(f"ORCHESTRATOR_OIDC_{name}", value)


@pytest.fixture
def provider(monkeypatch):
    """Its ID token has no groups, which are in its userinfo."""
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        url, now = f"http://127.0.0.1:{server.server_port}", int(time.time())
        claims = {"iss": f"{url}/", "aud": "orchestrator", "sub": "17", "nonce": "nonce"}
        token = jwt.encode({"alg": "ES256", "kid": "one"}, claims | {"iat": now, "exp": now}, KEY)
        endpoints = {f"{n}_endpoint": f"{url}/{n}" for n in ("authorization", "token", "userinfo")}
        server.asked = {}
        server.answers = {
            DISCOVERY: {"issuer": f"{url}/", "jwks_uri": f"{url}/keys", **endpoints},
            "/keys": {"keys": [KEY.as_dict(private=False)]},
            "/token": {"id_token": token, "access_token": "access", "token_type": "Bearer"},
            "/userinfo": {"sub": "17", "email": "ann@x.test", "groups": ["staff"]},
        }
        configure(monkeypatch, ISSUER=url, **SETTINGS)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def run(coroutine):
    with ThreadPoolExecutor(1) as thread:  # Playwright may have left a loop in this one
        return thread.submit(asyncio.run, coroutine).result()


def start():
    url = run(openid_provider.from_settings().authorization_url(LOGIN))
    return dict(parse_qsl(urlsplit(url).query))


def finish():
    return run(openid_provider.from_settings().identify(LOGIN, "code"))


def test_the_code_is_traded_with_the_verifier_and_the_groups_come_from_userinfo(provider):
    assert finish() == ("17", "ann@x.test", ("staff",))
    form, client = provider.asked["/token"]
    hashed = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
    assert start()["code_challenge"] == hashed.decode().rstrip("=")
    assert base64.b64decode(client.removeprefix("Basic ")) == b"orchestrator:secret"
    assert form["redirect_uri"] == LOGIN.redirect_uri
    assert provider.asked["/userinfo"][1] == "Bearer access"


def test_the_secret_goes_in_the_form_if_the_provider_takes_it_only_there(provider):
    provider.answers[DISCOVERY]["token_endpoint_auth_methods_supported"] = ["client_secret_post"]
    finish()
    assert provider.asked["/token"][0]["client_secret"] == "secret"


def test_the_scope_for_groups_is_asked_for_where_it_is_offered(provider, monkeypatch):
    assert start()["scope"] == "openid profile email"
    provider.answers[DISCOVERY]["scopes_supported"] = ["openid", "groups"]
    assert start()["scope"] == "openid profile email groups"
    configure(monkeypatch, SCOPES="email teams")
    assert start()["scope"] == "openid email teams"


@pytest.mark.parametrize(
    ("route", "changes", "kind", "cause"),
    [
        ("/userinfo", {"sub": "18"}, Forbidden, "not about who has signed on"),
        ("/token", {"error": "invalid_client"}, Forbidden, "invalid_client"),
        ("/token", {"id_token": None}, Forbidden, "ID token was refused"),
        ("/keys", {"keys": []}, Forbidden, "ID token was refused"),
        (DISCOVERY, {"issuer": "https://other.test"}, Unreachable, "ORCHESTRATOR_OIDC_ISSUER"),
        (DISCOVERY, {"jwks_uri": None}, Unreachable, "jwks_uri"),
    ],
)
def test_a_wrong_answer_is_explained(provider, route, changes, kind, cause):
    provider.answers[route] |= changes
    with pytest.raises(kind, match=cause):
        finish()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "") for name in ("ISSUER", *SETTINGS)),
        ("ISSUER", "id.test"),
        ("ISSUER", "http://id.test"),
        ("ISSUER", "https://id.test:port"),
        ("ISSUER", f"https://id.test{DISCOVERY}"),
        ("ROLES", "staff=worker"),
    ],
)
def test_a_missing_or_malformed_setting_is_refused_by_name(monkeypatch, name, value):
    configure(monkeypatch, **{"ISSUER": "https://id.test"} | SETTINGS | {name: value})
    with pytest.raises(BadInput, match=f"ORCHESTRATOR_OIDC_{name}"):
        openid_provider.from_settings()
