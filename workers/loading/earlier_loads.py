"""Taking over what a file's last load found, while nothing that it depended on has changed.

Each load leaves a record with the cluster. A record says itself when it holds, so it does not
matter which version it came from, or whether that was accepted.
"""

import os
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from orchestrator.core import struct_json
from orchestrator.core.spec.changes import any_changed
from orchestrator.core.spec.dag import DialectChoice, Reads
from orchestrator.core.spec.load_inputs import Input, Look
from orchestrator.core.spec.load_report import LoadReport
from orchestrator.core.spec.reloads import Specs, by_id
from workers.loading.input_states import InputStates


class FileLoad(NamedTuple):
    """What loading one file found, and what it looked at."""

    report: LoadReport
    inputs: Iterable[Input] | None  # None if it cannot stand for a later load
    variables_read: dict[str, str | None]


class _Record(Struct, frozen=True):
    setting: str
    dialect: DialectChoice
    top: str  # where the bundle was unpacked
    inputs: list[Input]  # from there, if they are in it
    states: str
    variables_read: dict[str, str | None]
    reads_outside: bool
    report: msgspec.Raw

    @property
    def is_fleeting(self) -> bool:
        """Whether another load may find something else although nothing listed has changed."""
        return self.reads_outside or any(each.look is Look.CLOCK for each in self.inputs)


class EarlierLoads:
    """The records of a bundle's files, as one load of the bundle uses and renews them."""

    def __init__(
        self,
        top: Path,
        setting: str,
        stored: Mapping[str, bytes],
        revisions: Callable[[list[str]], Mapping[str, str]],
        *,
        despite_outside: bool = False,
    ) -> None:
        """`top` is the folder of the zip file, and `setting` digests all that no record lists.

        With `despite_outside`, the files that read the outside are left to their refreshes, and
        those that read the clock to the next submission.
        """
        self._despite_outside = despite_outside
        self._top, self._setting = top, setting
        self._tops = {f"{top}/", f"{top.resolve()}/"}
        self._stored, self._revisions = stored, revisions
        self.renewed: dict[str, bytes | None] = {}
        self.files_read: dict[str, tuple[str, ...]] = {}

    def still_valid(
        self, files: Mapping[str, DialectChoice], known: Mapping[str, Specs]
    ) -> dict[str, FileLoad]:
        """Return the earlier loads of those files that would find the same again.

        If the same code is loaded again, `known` has its specs. A refresh may have changed those.
        """
        self.renewed |= dict.fromkeys(self._stored.keys() - files.keys())
        states = InputStates(self._top)
        records = {
            file: record
            for file, choice in files.items()
            if (record := self._record_of(file))
            and (record.dialect.version, record.dialect.guessed) == (choice.version, choice.guessed)
            and (self._despite_outside or not record.is_fleeting)
            and record.states == states.digest(record.inputs)
        }
        keys = sorted({key for record in records.values() for key in record.variables_read})
        revisions = self._revisions(keys) if keys else {}
        valid = {}
        for file, record in records.items():
            if any(revisions.get(key) != seen for key, seen in record.variables_read.items()):
                continue
            report = self._report_of(record)
            if not (known and any_changed(known.get(file, {}), by_id(report.dags))):
                valid[file] = FileLoad(report, None, record.variables_read)
                self.files_read[file] = _files_among(record.inputs)
        return valid

    def renew(self, loads: Mapping[str, FileLoad], files: Mapping[str, DialectChoice]) -> None:
        """Make the records of the files that have just been loaded."""
        states = InputStates(self._top)
        for file, (report, found, variables_read) in loads.items():
            self.renewed[file] = None
            self.files_read.pop(file, None)
            if found is None:
                continue
            reads_outside = Reads.OUTSIDE in report.outside_files.values()
            inputs = sorted(self._portable(found, only_inside=reads_outside))
            self.files_read[file] = _files_among(inputs)
            about = (self._setting, files[file], str(self._top), inputs, states.digest(inputs))
            text = msgspec.Raw(struct_json.encode(report))
            record = _Record(*about, variables_read, reads_outside, text)
            self.renewed[file] = zlib.compress(struct_json.encode(record), level=1)

    def _record_of(self, file: str) -> _Record | None:
        with suppress(KeyError, zlib.error, msgspec.DecodeError):  # as of another release
            record = struct_json.decode(zlib.decompress(self._stored[file]), _Record)
            return record if record.setting == self._setting else None
        return None

    def _report_of(self, record: _Record) -> LoadReport:
        """The report, in which a path that was made from `__file__` leads to this version."""
        text, old, new = bytes(record.report), Path(record.top), self._top
        # By its name too, for where the path has had its links resolved.
        for before, after in ((str(old), str(new)), (f"/{old.name}", f"/{new.name}")):
            text = text.replace(struct_json.encode(before)[1:-1], struct_json.encode(after)[1:-1])
        return struct_json.decode(text, LoadReport)

    def _portable(self, inputs: Iterable[Input], *, only_inside: bool) -> set[Input]:
        found = set()
        for look, path in inputs:
            as_folder = os.path.join(path, "")  # noqa: PTH118
            if top := next(filter(as_folder.startswith, self._tops), None):
                found.add(Input(look, path[len(top) :]))
            elif not (only_inside or any(each.startswith(as_folder) for each in self._tops)):
                found.add(Input(look, path))
        return found


def _files_among(inputs: Iterable[Input]) -> tuple[str, ...]:
    """The paths in the bundle whose content counts. A zip file stands for all in it."""
    paths = (path for look, path in inputs if look is Look.CONTENT and not path.startswith("/"))
    return tuple({"".join(path.partition(".zip/")[:2]).removesuffix("/") for path in paths})
