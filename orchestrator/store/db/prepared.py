"""Having Postgres parse and plan a frequent statement once, which psycopg2 does not do itself."""

import re
from collections import Counter
from typing import Any

import psycopg2

_PLACEHOLDER = re.compile(r"%\((\w+)\)s|%%")
_USES_BEFORE_PREPARING = 5
_MOST_STATEMENTS = 200
_LONGEST_STATEMENT = 4000

# A plan made while a table was small must not scan it when it is large. These sessions' statements
# all have an index, or a table that stays small.
SESSION = {"enable_seqscan": "off"}


class Prepared:
    """Counts one connection's statements, and prepares those that keep coming."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()
        self._calls: dict[str, str] = {}
        self._due: list[str] = []

    def in_place_of(self, statement: str) -> str:
        """Return the EXECUTE for a prepared statement. Count any other, and return it as it is."""
        if call := self._calls.get(statement):
            return call
        has_room = statement in self._uses or len(self._uses) < _MOST_STATEMENTS
        if has_room and len(statement) < _LONGEST_STATEMENT:
            self._uses[statement] += 1
            if self._uses[statement] == _USES_BEFORE_PREPARING:
                self._due.append(statement)
        return statement

    def prepare_due(self, cursor: Any) -> None:
        """Prepare those that have become frequent.

        Call it outside a transaction, where a refusal does no harm.
        """
        while self._due:
            statement, name = self._due.pop(), f"s{len(self._calls)}"
            names = list(dict.fromkeys(filter(None, _PLACEHOLDER.findall(statement))))
            try:
                cursor.execute(f"PREPARE {name} AS {_numbered(statement, names)}")
            except (psycopg2.ProgrammingError, psycopg2.DataError):  # it cannot infer some type
                continue
            arguments = ", ".join(f"%({each})s" for each in names)
            self._calls[statement] = f"EXECUTE {name}({arguments})" if names else f"EXECUTE {name}"


def _numbered(statement: str, names: list[str]) -> str:
    return _PLACEHOLDER.sub(lambda m: f"${names.index(m[1]) + 1}" if m[1] else "%", statement)
