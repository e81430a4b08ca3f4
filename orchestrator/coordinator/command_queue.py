"""The commands that the coordinator has heard of and not applied yet."""

from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(eq=False)
class WaitingCommand:
    """A stored command that has no result."""

    id: int
    run_pk: int
    dag_id: str
    # Once it is known to be too large for a step: the runs that have been set aside for it.
    needs: set[int] = field(default_factory=set)


class CommandQueue:
    """The commands of one DAG are applied in order, and DAGs take turns.

    One may be in it twice. The second time it has a result, and is passed over.
    """

    def __init__(self) -> None:
        self._by_dag: OrderedDict[str, deque[WaitingCommand]] = OrderedDict()

    def __contains__(self, dag_id: str) -> bool:
        return dag_id in self._by_dag

    def add(self, command: WaitingCommand) -> None:
        self._by_dag.setdefault(command.dag_id, deque()).append(command)

    def remove(self, command: WaitingCommand) -> WaitingCommand | None:
        """Drop the first command of its DAG, and return the next if that is for the same run."""
        waiting = self._by_dag.pop(command.dag_id)
        waiting.remove(command)
        if not waiting:
            return None
        self._by_dag[command.dag_id] = waiting
        return waiting[0] if waiting[0].run_pk == command.run_pk else None

    def firsts(self) -> Iterator[WaitingCommand]:
        return (waiting[0] for waiting in self._by_dag.values())

    def next_small(self) -> WaitingCommand | None:
        """The next that a step can try to apply by itself."""
        return next((command for command in self.firsts() if not command.needs), None)

    def run_pks(self) -> set[int]:
        """The runs that are known to have a command coming."""
        own = {command.run_pk for waiting in self._by_dag.values() for command in waiting}
        return own.union(*(command.needs for command in self.firsts()))
