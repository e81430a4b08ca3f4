"""Compiled user code, kept by content and away from the user's folder."""

import marshal
import os
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import source_hash
from types import CodeType

# Read once: a task's own environment may not have it.
_FOLDER = os.environ.get("ORCHESTRATOR_BYTECODE_CACHE")


class CachingLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(self.path)
        if _FOLDER is None:
            return self.source_to_code(source, self.path)
        # The code holds its path, and `source_hash` differs between versions of Python.
        entry = f"{_FOLDER}/{source_hash(os.fsencode(self.path)).hex()}{source_hash(source).hex()}"
        with suppress(OSError, EOFError, ValueError, TypeError):
            cached: CodeType = marshal.loads(self.get_data(entry))
            return cached
        code = self.source_to_code(source, self.path)
        self.set_data(entry, marshal.dumps(code))  # atomic, and silent if it cannot write
        return code
