"""Logging for user code: `self.log`, and users' values as text that is fit to show."""

import logging
import reprlib
from collections.abc import Callable, Coroutine
from typing import Any, cast

from orchestrator.core import limits

_Method = Callable[..., None]
_OPTIONS = ("exc_info", "stack_info", "extra")


def _at(level: int, **defaults: Any) -> _Method:
    """Make the method that logs at one level, such as `info`."""

    def method(self: "_Structured", /, *args: Any, **keywords: Any) -> None:
        self._write(level, args, defaults | keywords)

    return method


def _awaitable(method: _Method) -> Callable[..., Coroutine[Any, Any, None]]:
    async def call(self: "_Structured", /, *args: Any, **keywords: Any) -> None:
        method(self, *args, **keywords)

    return call


class _Structured:
    """What structlog adds to a logger in Airflow 3: keywords, which follow the message."""

    def _parts(self) -> tuple[logging.Logger, dict[str, Any]]:
        """The logger that writes, and the values that every record gets."""
        raise NotImplementedError

    def _write(self, level: int, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        logger, bound = self._parts()
        if not logger.isEnabledFor(level):
            return
        message, *rest = args or (keywords.pop("event" if "event" in keywords else "msg", ""),)
        options = {name: keywords.pop(name) for name in _OPTIONS if name in keywords}
        depth = keywords.pop("stacklevel", 1) + 2
        if values := bound | keywords:
            pairs = " ".join(f"{name}={value!r}" for name, value in values.items())
            message = f"{message} {pairs.replace('%', '%%') if rest else pairs}"
        logger._log(level, message, tuple(rest), stacklevel=depth, **options)

    def log(self, /, *args: Any, **keywords: Any) -> None:
        self._write(args[0] if args else keywords.pop("level"), args[1:], keywords)

    # Without the annotations, pyright would take the signatures of `logging.Logger`.
    debug: _Method = _at(logging.DEBUG)
    info: _Method = _at(logging.INFO)
    warning: _Method = _at(logging.WARNING)
    error: _Method = _at(logging.ERROR)
    exception: _Method = _at(logging.ERROR, exc_info=True)
    critical: _Method = _at(logging.CRITICAL)
    msg, warn, fatal = info, warning, critical
    alog, adebug, ainfo, amsg = map(_awaitable, (log, debug, info, msg))
    awarning, awarn, aerror = map(_awaitable, (warning, warn, error))
    aexception, acritical, afatal = map(_awaitable, (exception, critical, fatal))

    def bind(self, /, **values: Any) -> "BoundLogger":
        return self.new(**self._parts()[1] | values)

    def new(self, /, **values: Any) -> "BoundLogger":
        return BoundLogger(self._parts()[0], values)

    def unbind(self, *names: str) -> "BoundLogger":
        values = dict(self._parts()[1])
        for name in names:
            del values[name]
        return self.new(**values)

    def try_unbind(self, *names: str) -> "BoundLogger":
        return self.unbind(*self._parts()[1].keys() & names)

    def is_enabled_for(self, level: int) -> bool:
        return self._parts()[0].isEnabledFor(level)

    def get_effective_level(self) -> int:
        return self._parts()[0].getEffectiveLevel()


class Logger(_Structured, logging.Logger):
    """A standard logger that also takes structlog's keywords."""

    def _parts(self) -> tuple[logging.Logger, dict[str, Any]]:
        return self, {}


class BoundLogger(_Structured, logging.LoggerAdapter[logging.Logger]):
    """What `log.bind()` returns: a logger that adds the same values to every message."""

    def _parts(self) -> tuple[logging.Logger, dict[str, Any]]:
        return self.logger, dict(self.extra or {})

    @property
    def level(self) -> int:
        return self.logger.level

    @property
    def handlers(self) -> list[logging.Handler]:
        return self.logger.handlers


def get_logger(name: str) -> Logger:
    """`logging.getLogger`, with keywords. Other loggers stay as they are, as in Airflow."""
    logger = logging.getLogger(name)
    if type(logger) is logging.Logger:
        logger.__class__ = Logger
    return cast(Logger, logger)


class LoggingMixin:
    """Gives a class `self.log`, a logger under `airflow.task` that is named after the class."""

    logger_name: str | None = None

    def __init__(self, context: Any = None) -> None:
        pass

    @property
    def log(self) -> Logger:
        own: Logger | None = vars(self).get("_log")
        return own or get_logger(f"airflow.task.{self.logger_name or type(self).__name__}")

    @log.setter
    def log(self, logger: logging.Logger) -> None:
        self._log = logger

    @classmethod
    def logger(cls) -> logging.Logger:
        return get_logger(f"airflow.task.{cls.__name__}")


task_log = get_logger("airflow.task")


_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = _SHORT.maxlong = limits.RENDERED_FIELD_CHARS
_SHORT.maxlist = _SHORT.maxtuple = _SHORT.maxset = _SHORT.maxdict = 100


def display_text(value: object, most: int = limits.RENDERED_FIELD_CHARS) -> str:
    """A user's value as text for people: bounded in size and time, and safe to send."""
    text = value if isinstance(value, str) else _SHORT.repr(value)
    if len(text) > most:
        text = text[: most - 1] + "…"
    return text.encode(errors="backslashreplace").decode()
