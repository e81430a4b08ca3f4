"""The query parameter that says whose Variables, connections or pools a request is about."""

from typing import Annotated

from fastapi import Query

_MEANING = "By default an operator's own team, and for an admin the whole cluster."

Owner = Annotated[str | None, Query(description=_MEANING)]
