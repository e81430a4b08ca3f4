"""`ObjectStoragePath`: pathlib's interface to a file or an object, reached by a connection."""

import re
import stat
from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial
from typing import Any, Self

import fsspec
from upath import UPath
from upath.extensions import ProxyUPath
from upath.registry import get_upath_class, register_implementation

from orchestrator.authoring import current
from orchestrator.authoring.extensions.lineage import get_hook_lineage_collector
from orchestrator.authoring.extensions.storage import filesystems, transfers
from orchestrator.authoring.logs import task_log
from orchestrator.authoring.templates.rendering import TemplatedValue
from orchestrator.core.spec.dag import Dialect
from orchestrator.protocol.xcom_classes import stored_as

_ADDRESS = re.compile(r"([A-Za-z][\w+.-]*)://(?:([^/]*)@)?(.*)", re.DOTALL)
_KINDS = {"file": stat.S_IFREG, "directory": stat.S_IFDIR, "link": stat.S_IFLNK}


class stat_result(dict[str, Any]):
    """What a filesystem says of an object, also under the names of `os.stat`."""

    st_dev = 0

    def __getattr__(self, name: str) -> Any:
        if name in ("st_size", "st_uid", "st_gid", "st_ino", "st_nlink"):
            return self.get(name.removeprefix("st_"), 0)
        raise AttributeError(f"The status of an object has no {name!r}.")

    @property
    def st_mtime(self) -> Any:
        if "mtime" not in self and "LastModified" in self:
            return self["LastModified"].timestamp()
        return self.get("mtime", 0)

    @property
    def st_mode(self) -> Any:
        return self.get("mode", _KINDS.get(self.get("type", ""), 0))


class _LazyFileSystem:
    """Stands for a path's filesystem, so that a DAG file can make paths and read no connection."""

    def __init__(self, protocol: str, conn_id: str | None, options: Mapping[str, Any]) -> None:
        self._protocol, self._conn_id, self._options = protocol or "file", conn_id, options

    @cached_property
    def real(self) -> Any:
        if not self._conn_id and (self._options or not filesystems.is_served(self._protocol)):
            return fsspec.filesystem(self._protocol, **self._options)
        if self._options:
            unused = ", ".join(self._options)
            task_log.warning("The connection %r is used in place of %s.", self._conn_id, unused)
        return filesystems.attach(self._protocol, self._conn_id).fs

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)


@stored_as("ObjectStoragePath")
class ObjectStoragePath(ProxyUPath, TemplatedValue):
    """A path such as `s3://conn_id@bucket/key`. Paths that are made from it keep its connection."""

    __version__ = 1
    conn_id: str | None
    sep = root_marker = "/"

    def __init__(
        self, *args: Any, protocol: str | None = None, conn_id: str | None = None, **options: Any
    ) -> None:
        first, *rest = args or ("",)
        if isinstance(first, ObjectStoragePath):
            conn_id = conn_id or first.conn_id
            first = first.__wrapped__
        elif isinstance(first, str) and (address := _ADDRESS.fullmatch(first)):
            first, conn_id = f"{address[1]}://{address[3]}", conn_id or address[2]
            protocol = protocol or address[1]
        if protocol:
            _allow_scheme(protocol)
        super().__init__(first, *rest, protocol=protocol, **options)
        self.conn_id = conn_id or None
        self._store = _LazyFileSystem(self.protocol, self.conn_id, self.__wrapped__.storage_options)
        self.__wrapped__._fs_cached = self._store

    def _from_upath(self, upath: Any, /) -> Self:  # type: ignore[override]
        derived = object.__new__(type(self))
        derived.__wrapped__ = getattr(upath, "__wrapped__", upath)
        vars(derived).update(vars(self))
        derived.__wrapped__._fs_cached = self._store
        return derived

    @classmethod
    def cwd(cls) -> Self:
        return cls(UPath.cwd())

    @classmethod
    def home(cls) -> Self:
        return cls(UPath.home())

    @property
    def fs(self) -> Any:
        return self._store.real

    @property
    def storage_options(self) -> Mapping[str, Any]:
        options = self.__wrapped__.storage_options
        if self.conn_id and current.dialect() is Dialect.AIRFLOW_2:
            return {**options, "conn_id": self.conn_id}
        return options

    @property
    def bucket(self) -> str:
        return self._url.netloc

    container = bucket

    @property
    def key(self) -> str:
        """All of it, though a URL would end at a `#` or a `?`."""
        if not self.bucket:
            return self._url.path.lstrip("/")
        return str(self.__wrapped__).partition(f"://{self.bucket}")[2].lstrip("/")

    @property
    def namespace(self) -> str:
        return f"{self.protocol}://{self.bucket}" if self.bucket else self.protocol

    def open(self, mode: str = "r", **options: Any) -> Any:  # type: ignore[override]
        options.setdefault("block_size", options.pop("buffering", None))
        file = self.fs.open(self.path, mode=mode, **options)
        _note_lineage(*((self, None) if "r" in mode else (None, self)))
        return file

    def stat(self, *, follow_symlinks: bool = True) -> Any:
        return stat_result(self.fs.stat(self.path), protocol=self.protocol, conn_id=self.conn_id)

    def samestore(self, other: object) -> bool:
        is_path = isinstance(other, ObjectStoragePath)
        return is_path and (other.protocol, other.conn_id) == (self.protocol, self.conn_id)  # type: ignore[attr-defined]

    def samefile(self, other_path: Any) -> bool:
        if not self.samestore(other_path):
            return False
        ours, theirs = self.stat(), other_path.stat()
        return bool(ours.get("ino", ours["name"]) == theirs.get("ino", theirs["name"]))

    def replace(self, target: Any) -> Self:
        return self.rename(target)

    def ukey(self) -> Any:
        return self.fs.ukey(self.path)

    def checksum(self) -> Any:
        return self.fs.checksum(self.path)

    def size(self) -> Any:
        return self.fs.size(self.path)

    def sign(self, expiration: int = 100, **options: Any) -> Any:
        return self.fs.sign(self.path, expiration=expiration, **options)

    def read_block(self, offset: int, length: int, delimiter: bytes | None = None) -> Any:
        return self.fs.read_block(self.path, offset, length, delimiter)

    def copy(self, dst: Any, recursive: bool = False, **options: Any) -> None:  # type: ignore[override]
        _note_lineage(self, target := _as_path(dst))
        transfers.copy(self, target, recursive, options)

    def move(self, path: Any, recursive: bool = False, **options: Any) -> None:  # type: ignore[override]
        _note_lineage(self, target := _as_path(path))
        transfers.move(self, target, recursive, options)

    def copy_into(self, target_dir: Any, recursive: bool = False, **options: Any) -> None:  # type: ignore[override]
        self.copy(_as_folder(target_dir) / self.name, recursive, **options)

    def move_into(self, target_dir: Any, recursive: bool = False, **options: Any) -> None:  # type: ignore[override]
        self.move(_as_folder(target_dir) / self.name, recursive, **options)

    def serialize(self) -> dict[str, Any]:
        options = dict(self.__wrapped__.storage_options)
        return {"path": str(self), "conn_id": self.conn_id, "kwargs": options}

    @classmethod
    def deserialize(cls, data: dict[str, Any], version: int) -> Self:
        if version > cls.__version__:
            raise ValueError(f"A path of version {version} is too new to be read.")
        return cls(data["path"], conn_id=data.get("conn_id"), **data["kwargs"])

    def rendered(self, render: Callable[[str], Any]) -> Self:
        data = self.serialize()
        data["path"] = str(render(data["path"]))
        data["conn_id"] = self.conn_id and str(render(self.conn_id))
        return self.deserialize(data, self.__version__)

    @property
    def __fspath__(self) -> Callable[[], str]:
        """Only Airflow 2 lets a remote path pass for a file's name."""
        if self.protocol in transfers.LOCAL:
            return lambda: self.path
        if current.dialect() is Dialect.AIRFLOW_2:
            return self.__str__
        raise AttributeError(f"{self} is not a local file. Use its open() or copy().")

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(self.deserialize, version=self.__version__), (self.serialize(),)

    def __eq__(self, other: object) -> bool:
        return self.samestore(other) and str(self) == str(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        if self.protocol and self.conn_id and self.is_absolute():
            return f"{self.protocol}://{self.conn_id}@{self.path}"
        return str(self.__wrapped__)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


@cache
def _allow_scheme(protocol: str) -> None:
    """Let a path have a scheme that fsspec does not know, since `attach` may serve it."""
    if get_upath_class(protocol) is None:
        register_implementation(protocol, type("AttachedPath", (UPath,), {}))


def _note_lineage(read: ObjectStoragePath | None, written: ObjectStoragePath | None) -> None:
    collector = get_hook_lineage_collector()
    if read is not None:
        collector.add_input_asset(read, uri=str(read))
    if written is not None:
        collector.add_output_asset(written, uri=str(written))


def _as_path(path: Any) -> ObjectStoragePath:
    return path if isinstance(path, ObjectStoragePath) else ObjectStoragePath(path)


def _as_folder(path: Any) -> ObjectStoragePath:
    if not (folder := _as_path(path)).is_dir():
        raise NotADirectoryError(f"{folder} is not a folder.")
    return folder
