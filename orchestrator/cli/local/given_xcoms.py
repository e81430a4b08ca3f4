"""The values of `--xcom`, which take the place of what other tasks have pushed."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.core.errors import BadInput, NotFound, did_you_mean
from orchestrator.core.records import RETURN_KEY, UNMAPPED
from orchestrator.core.spec.dag import DagSpec
from orchestrator.protocol import xcom_codec

_NAME = re.compile(r"(?:([^/:]+)/)?([^/:\[]+)(?:\[(\d{1,9})\])?(?::(.+))?")


class Place(NamedTuple):
    """Which XCom of a run."""

    dag_id: str
    task_id: str
    map_index: int
    key: str


class GivenXComs:
    """The values, by the place that each is for."""

    def __init__(self, spec: DagSpec, options: Iterable[str]) -> None:
        self._spec, self._mapped = spec, {t.task_id: bool(t.mapped_by) for t in spec.tasks}
        self._values: dict[Place, tuple[str, Any]] = {}  # each with its name in the option
        self._whole: set[Place] = set()  # given as a list, for every index of a mapped task
        self.unread: dict[str, None] = {}
        for option in options:
            self._add(option)

    def _add(self, option: str) -> None:
        name, equals, text = option.partition("=")
        if not (equals and (parts := _NAME.fullmatch(name))):
            raise BadInput("--xcom takes TASK=JSON, TASK[INDEX]=JSON or TASK:KEY=JSON.")
        try:
            xcom_codec.encode(value := json.loads(text))
        except (ValueError, RecursionError) as error:
            example = f"""--xcom '{name}="text"'"""
            raise BadInput(
                f"--xcom {name} is not JSON: {error}. Write text as {example}."
            ) from None
        dag_id, task_id, index, key = parts.groups()
        index = UNMAPPED if index is None else int(index)
        place = Place(dag_id or self._spec.dag_id, task_id, index, key or RETURN_KEY)
        self.unread[name] = None
        if place.dag_id == self._spec.dag_id and self._is_for_every_index(place):
            if not isinstance(value, list):
                raise BadInput(f"{task_id!r} is mapped. Give a list, or name one: {task_id}[0].")
            self._whole.add(place)
            self._values |= {place._replace(map_index=i): (name, v) for i, v in enumerate(value)}
        else:
            self._values[place] = name, value

    def _is_for_every_index(self, place: Place) -> bool:
        if (is_mapped := self._mapped.get(task_id := place.task_id)) is None:
            hint = did_you_mean(task_id, self._mapped)
            raise NotFound(f"--xcom: DAG {place.dag_id!r} has no task {task_id!r}.{hint}")
        if place.map_index != UNMAPPED and not is_mapped:
            raise BadInput(f"--xcom: {task_id!r} is not mapped, so it has no index.")
        return is_mapped and place.map_index == UNMAPPED

    def with_mask(self) -> list[tuple[str, Place]]:
        """The values that may have been copied from a page, with `***` for a secret."""
        return [(name, place) for place, (name, v) in self._values.items() if MASK in json.dumps(v)]

    def places(self, key: str | None) -> Iterator[Place]:
        """Yield the places that have a value under this key, or under any."""
        for place in self._values:
            if self._find(named := place._replace(key=key or place.key)):
                yield named

    def covers(self, place: Place) -> bool:
        """Whether what was pushed there no longer counts."""
        return bool(self._find(place)) or place._replace(map_index=UNMAPPED) in self._whole

    def take(self, place: Place) -> str | None:
        """Return the encoded value for a place, and note that it has been read."""
        if (found := self._find(place)) is None:
            return None
        self.unread.pop(found[0], None)
        return xcom_codec.encode(found[1])

    def _find(self, place: Place) -> tuple[str, Any] | None:
        """A returned dict also stands for its entries, as with `multiple_outputs`."""
        if found := self._values.get(place):
            return found
        name, returned = self._values.get(place._replace(key=RETURN_KEY), ("", None))
        has_key = isinstance(returned, dict) and place.key in returned
        return (name, returned[place.key]) if has_key else None
