"""Boolean conditions over the choices of branches, as binary decision diagrams.

These show that a condition never holds without trying every combination of choices.
"""

from collections.abc import Iterable

Condition = int
NEVER: Condition = 0
ALWAYS: Condition = 1


class TooComplex(Exception):
    """The allowance of steps is spent."""


class Conditions:
    """Builds conditions, so that equal conditions are equal numbers.

    Later choices are tested first, which keeps the diagram flat.
    """

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._bits = 0
        self._nodes = [(0, NEVER, NEVER), (0, ALWAYS, ALWAYS)]  # bit, if clear, if set
        self._numbers: dict[tuple[int, Condition, Condition], Condition] = {}
        self._known: dict[tuple[Condition, Condition, Condition], Condition] = {}

    def one_of(self, count: int) -> list[Condition]:
        """Add a choice, and return its `count` conditions, of which exactly one holds."""
        options = [ALWAYS]
        while len(options) < count:
            self._bits += 1
            split, options = options[: count - len(options)], options[count - len(options) :]
            for option in split:
                options.append(self._node(self._bits, option, NEVER))
                options.append(self._node(self._bits, NEVER, option))
        return options

    def both(self, first: Condition, second: Condition) -> Condition:
        return self.pick(first, second, NEVER)

    def any_of(self, conditions: Iterable[Condition]) -> Condition:
        result = NEVER
        for condition in sorted(conditions):
            result = self.pick(condition, ALWAYS, result)
        return result

    def all_of(self, conditions: Iterable[Condition]) -> Condition:
        result = ALWAYS
        for condition in sorted(conditions):
            result = self.both(condition, result)
        return result

    def pick(self, test: Condition, then: Condition, otherwise: Condition) -> Condition:
        """Return the condition "if `test` then `then`, else `otherwise`"."""
        if test == ALWAYS or then == otherwise:
            return then
        if test == NEVER:
            return otherwise
        if (then, otherwise) == (ALWAYS, NEVER):
            return test
        key = (test, then, otherwise)
        if key not in self._known:
            self._steps -= 1
            if self._steps < 0:
                raise TooComplex
            bit = max(self._nodes[part][0] for part in key)
            clear, held = zip(*(self._halves(part, bit) for part in key), strict=True)
            self._known[key] = self._node(bit, self.pick(*clear), self.pick(*held))
        return self._known[key]

    def allow(self, steps: int) -> None:
        """Add to the allowance of steps."""
        self._steps = max(self._steps, 0) + steps

    def _halves(self, condition: Condition, bit: int) -> tuple[Condition, Condition]:
        tested, clear, held = self._nodes[condition]
        return (clear, held) if tested == bit else (condition, condition)

    def _node(self, bit: int, clear: Condition, held: Condition) -> Condition:
        if clear == held:
            return clear
        node = (bit, clear, held)
        if node not in self._numbers:
            self._numbers[node] = len(self._nodes)
            self._nodes.append(node)
        return self._numbers[node]
