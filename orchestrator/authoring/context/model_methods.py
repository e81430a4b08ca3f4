"""Copying, pickling and dumping a run or a task instance, which Airflow 3 has as plain data."""

import copy
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

from orchestrator.authoring.attributes import overridable_property, unsupported_attributes

_OF_PYDANTIC = (
    "construct from_orm model_computed_fields model_config model_construct model_extra "
    "model_json_schema model_parametrized_name model_post_init model_rebuild model_validate "
    "model_validate_json model_validate_strings parse_file parse_obj parse_raw schema schema_json "
    "update_forward_refs validate model_fields"
)


@unsupported_attributes(
    "pydantic's model", {"Use model_dump(), model_dump_json() or model_copy().": _OF_PYDANTIC}
)
class ModelMethods:
    """The methods that `dag_run` and `ti` have in Airflow 3, where they are pydantic models."""

    _fields: Sequence[str] = ()
    _process_bound: Collection[
        str
    ] = ()  # of this process: a copy shares these, and a pickle lacks them

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = copy.copy(self)
        vars(twin).update(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in self._process_bound
        }

    @overridable_property
    def model_fields_set(self) -> set[str]:
        return set(self._fields)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        twin = copy.deepcopy(self) if deep else copy.copy(self)
        vars(twin).update(update or {})
        return twin

    def model_dump(
        self,
        *,
        mode: str = "python",
        include: Collection[str] | None = None,
        exclude: Collection[str] | None = None,
        exclude_none: bool = False,
        exclude_unset: bool = False,
        by_alias: bool | None = None,
    ) -> dict[str, Any]:
        """Return the fields as a dict. Every field counts as set, and none has an alias."""
        names = [name for name in self._fields if include is None or name in include]
        values = {name: getattr(self, name) for name in names if name not in (exclude or ())}
        if exclude_none:
            values = {name: value for name, value in values.items() if value is not None}
        if mode == "json":
            from pydantic_core import to_jsonable_python

            return dict(to_jsonable_python(values, fallback=vars))
        return copy.deepcopy(values)

    def model_dump_json(self, *, indent: int | None = None, **options: Any) -> str:
        separators = None if indent else (",", ":")
        values = self.model_dump(mode="json", **options)
        return json.dumps(values, indent=indent, separators=separators, ensure_ascii=False)


# pydantic 1's names. In the class they would hide the type and the modules.
for _old, _new in {"dict": "model_dump", "json": "model_dump_json", "copy": "model_copy"}.items():
    setattr(ModelMethods, _old, getattr(ModelMethods, _new))
