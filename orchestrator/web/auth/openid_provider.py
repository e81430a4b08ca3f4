"""The client of the cluster's OpenID provider: the code flow, with PKCE."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.requests_client import OAuth2Session
from cachetools import TTLCache, cached
from fastapi import Depends, Request

from orchestrator.config import settings
from orchestrator.config.server_address import is_loopback
from orchestrator.core.errors import BadInput, Forbidden, NotFound, Unreachable
from orchestrator.services.access import people
from orchestrator.web.auth import id_token
from orchestrator.web.auth.pending_login import PendingLogin

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10
_REQUIRED = (
    settings.OIDC_ISSUER,
    settings.OIDC_CLIENT_ID,
    settings.OIDC_CLIENT_SECRET,
    settings.OIDC_ROLES,
)


class _Metadata(msgspec.Struct, frozen=True):
    """What we use of the provider's discovery document."""

    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    scopes_supported: tuple[str, ...] = ()
    token_endpoint_auth_methods_supported: tuple[str, ...] = ("client_secret_basic",)


class OpenIdProvider:
    """Asks the provider only when someone logs in, so the server runs whether or not it is up."""

    def __init__(self, issuer: str, client_id: str, client_secret: str) -> None:
        self._issuer = issuer.rstrip("/")
        self._client_id, self._client_secret = client_id, client_secret
        # Threads of its own: a provider that hangs must not use up those that serve the API.
        self._threads = ThreadPoolExecutor(8, "openid")
        # Long enough that strangers cannot flood the provider through us, and short enough that
        # browsers are not sent on to one that is down.
        self._metadata = cached(TTLCache(1, ttl=2), lock=threading.Lock())(self._discover)

    async def authorization_url(self, login: PendingLogin) -> str:
        """Return where the browser signs on. Raises Unreachable."""
        metadata = await asyncio.wrap_future(self._threads.submit(self._metadata))
        with self._client(metadata, login) as client:
            url, _ = client.create_authorization_url(
                metadata.authorization_endpoint, login.state, login.verifier, nonce=login.nonce
            )
        return str(url)

    async def identify(self, login: PendingLogin, code: str) -> people.Identity:
        """Trade a callback's code for who has signed on. Raises Forbidden or Unreachable."""
        return await asyncio.wrap_future(self._threads.submit(self._identify, login, code))

    def _identify(self, login: PendingLogin, code: str) -> people.Identity:
        metadata = self._metadata()
        with self._explaining_failures(), self._client(metadata, login) as client:
            tokens = client.fetch_token(
                metadata.token_endpoint,
                grant_type="authorization_code",
                code=code,
                code_verifier=login.verifier,
                timeout=_TIMEOUT_SECONDS,
            )
            claims = id_token.verify(
                str(tokens.get("id_token", "")),
                self._get(metadata.jwks_uri),  # at each login, so a change of keys counts at once
                issuer=metadata.issuer,
                client_id=self._client_id,
                nonce=login.nonce,
            )
            if metadata.userinfo_endpoint and not id_token.is_complete(claims):
                bearer = f"Bearer {tokens.get('access_token')}"
                userinfo = self._get(metadata.userinfo_endpoint, Authorization=bearer)
                if userinfo.get("sub") != claims["sub"]:
                    raise Forbidden("The provider's userinfo is not about who has signed on.")
                claims = userinfo | {name: v for name, v in claims.items() if v is not None}
        return id_token.identity_of(claims)

    def _discover(self) -> _Metadata:
        with self._explaining_failures():
            document = self._get(f"{self._issuer}/.well-known/openid-configuration")
            metadata = msgspec.convert(document, _Metadata)
            if metadata.issuer.rstrip("/") != self._issuer:
                raise ValueError(
                    f"it calls itself {metadata.issuer}, which {settings.OIDC_ISSUER} must match"
                )
        return metadata

    def _client(self, metadata: _Metadata, login: PendingLogin) -> OAuth2Session:
        scopes = settings.OIDC_SCOPES.get().replace(",", " ").split()
        # Okta and Dex send groups only for this scope; Entra ID and Google refuse to be asked.
        usual = ["profile", "email", *{"groups"}.intersection(metadata.scopes_supported)]
        takes_basic = "client_secret_basic" in metadata.token_endpoint_auth_methods_supported
        client = OAuth2Session(
            self._client_id,
            self._client_secret,
            token_endpoint_auth_method=f"client_secret_{'basic' if takes_basic else 'post'}",
            scope=" ".join(dict.fromkeys(["openid", *(scopes or usual)])),
            redirect_uri=login.redirect_uri,
            code_challenge_method="S256",
        )
        client.trust_env = not is_loopback(metadata.token_endpoint)
        return client

    def _get(self, url: str, **headers: str) -> dict[str, Any]:
        with requests.Session() as session:
            session.trust_env = not is_loopback(url)
            response = session.get(url, headers=headers, timeout=_TIMEOUT_SECONDS)
        response.raise_for_status()
        return msgspec.json.decode(response.content, type=dict[str, Any])

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        provider = f"The identity provider at {self._issuer}"
        try:
            yield
        except AuthlibBaseError as error:
            raise Forbidden(f"{provider} refused the login ({str(error).strip(': ')}).") from None
        except (requests.ConnectionError, requests.Timeout) as error:
            log.warning("%s cannot be reached: %s", provider, error)
            raise Unreachable(f"{provider} cannot be reached. Tokens still work.") from None
        except (requests.RequestException, msgspec.MsgspecError, ValueError) as error:
            log.warning("%s gave an unusable answer: %s", provider, error)
            raise Unreachable(f"{provider} gave an unusable answer: {error}.") from None


def from_settings() -> OpenIdProvider | None:
    """Return the configured provider, if any. Raises BadInput for partial or malformed settings."""
    optional = (settings.OIDC_GROUPS_CLAIM, settings.OIDC_SCOPES)
    if not any(setting.is_set() for setting in (*_REQUIRED, *optional)):
        return None
    issuer, client_id, client_secret, _ = (setting.require() for setting in _REQUIRED)
    people.role_mapping()
    for setting in (settings.OIDC_ISSUER, settings.PUBLIC_URL, settings.FLOWER_URL):
        if setting.is_set() and not _is_plain_url(setting.get().strip()):
            raise BadInput(f"{setting} must look like https://HOST or https://HOST/PATH.")
    if urlsplit(issuer).scheme == "http" and not is_loopback(issuer):
        raise BadInput(f"{settings.OIDC_ISSUER} must start with https://, unless on loopback.")
    if "/.well-known/" in issuer:
        raise BadInput(f"{settings.OIDC_ISSUER} must end before /.well-known/.")
    return OpenIdProvider(issuer, client_id, client_secret)


def _is_plain_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(has_address) and not (parts.query or parts.fragment or parts.username)


def is_configured(request: Request) -> bool:
    return request.app.state.provider is not None


async def _provider(request: Request) -> OpenIdProvider:
    if not is_configured(request):
        raise NotFound("This cluster has no single sign-on. Use a token.")
    provider: OpenIdProvider = request.app.state.provider
    return provider


ProviderDep = Annotated[OpenIdProvider, Depends(_provider)]
