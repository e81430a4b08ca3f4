"""The query parameters that the routes of settings, and other lists, share."""

from typing import Annotated

from fastapi import Query

_OWNER = "Whose it is. By default an operator's own team, and for an admin the whole cluster."
_OVERWRITE = "Whether one that exists is replaced. If not, the answer is 409 and nothing changes."
_WORDS = "Only those that hold each of these words, in any case, in a field that is listed."

Owner = Annotated[str | None, Query(description=_OWNER)]
Overwrite = Annotated[bool, Query(description=_OVERWRITE)]
Words = Annotated[str, Query(max_length=500, description=_WORDS)]
