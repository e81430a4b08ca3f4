"""One request for a page: who asks, and how the answer is made."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote, unquote, urlencode

from fastapi import Depends, HTTPException, Request, Response

from orchestrator.core.errors import BadInput
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.scheduling.time_zones import zone_named
from orchestrator.core.spec.rights import Right
from orchestrator.services.access import ownership
from orchestrator.web.auth import addresses, session_cookie
from orchestrator.web.auth.callers import BearerDep, identify
from orchestrator.web.dependencies import ClusterDep
from orchestrator.web.pages import static_files
from orchestrator.web.templating import templates

HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'self' 'sha256-{static_files.BARE_STYLE_HASH}'; "
        "script-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; "
        "frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def wants_page(request: Request) -> bool:
    """Whether the request is a browser's for a page, and not a program's for JSON."""
    return "text/html" in request.headers.get("accept", "")


def _zone_of(request: Request) -> tzinfo:
    """The time zone that the reader's browser asks for, or UTC if we do not know it."""
    try:
        return zone_named(unquote(request.cookies.get("zone", "UTC")))
    except BadInput:
        return UTC


def render(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    theme, root = request.cookies.get("theme", ""), addresses.root_path(request)
    html = templates.get_template(template).render(
        request=request, theme=theme, root=root, zone=_zone_of(request), **values
    )
    return tagged(request, html.encode(errors="backslashreplace"), "text/html", status)


def tagged(request: Request, body: bytes, media_type: str, status: int = 200) -> Response:
    """Answer with an ETag, and with no body if the page that asks has it already."""
    headers = HEADERS | {"ETag": f'"{hashlib.sha256(body).hexdigest()[:32]}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(None, 304, headers)
    return Response(body, status, headers, media_type)


def render_bare(request: Request, template: str, status: int, **values: Any) -> Response:
    """Render a page that carries its own style, for someone who may not be logged in."""
    return render(request, template, status, style=static_files.BARE_STYLE, **values)


@dataclass
class PageRequest:
    """A logged-in caller's request for a page."""

    http: Request
    caller: Principal

    @property
    def zone(self) -> tzinfo:
        """The zone in which the reader sees times, and types them."""
        return _zone_of(self.http)

    @property
    def is_refresh(self) -> bool:
        """Whether an open page asks, which uses only the parts that are marked as live."""
        return self.shape_held is not None

    @property
    def shape_held(self) -> str | None:
        """What a page that refreshes itself has already, so that it is not sent again.

        The value names one form of the page's costly part, such as a graph's drawing.
        """
        return self.http.headers.get("x-shape")

    def render(self, template: str, **values: Any) -> Response:
        """Render a template, with what every page needs to know about the caller."""
        return render(
            self.http,
            template,
            caller=self.caller,
            may=lambda right, dag: self.caller.may_on(Right(right), dag),
            manages=partial(ownership.manages, self.caller),
            is_operator=self.caller.has_role(Role.OPERATOR),
            is_admin=self.caller.has_role(Role.ADMIN),
            csrf=session_cookie.csrf_token(self.http),
            edition=static_files.EDITION,
            scripts=static_files.SCRIPTS,
            **values,
        )


def _page_request(request: Request, cluster: ClusterDep, bearer: BearerDep) -> PageRequest:
    """Identify the caller, or send a browser to the login page."""
    if caller := identify(cluster, request, bearer):
        caller.require(Role.VIEWER)
        return PageRequest(request, caller)
    if not wants_page(request):
        raise HTTPException(401, "A token is needed.", {"WWW-Authenticate": "Bearer"})
    here = f"{quote(request.url.path)}?{request.url.query}".rstrip("?")
    login = addresses.on_this_server(request, f"/login?{urlencode({'next': here})}")
    raise HTTPException(303, headers={"Location": login})


PageRequestDep = Annotated[PageRequest, Depends(_page_request)]
