"""Imports the slow things once, then forks a fresh process for each job, and sees it dead.

A server can fork another, which adds a file's libraries, or the loaded file itself.

Each forked process adopts its own orphans. So any child of the server that it did not fork was
left by a job that has ended, and is killed before that job's end is reported.
"""

import gc
import io
import os
import resource
import select
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

import msgspec

from orchestrator.core import limits
from orchestrator.process import sandbox_protocol, tree, usage
from orchestrator.process.channel import MessageReader, frame
from orchestrator.process.supervisor_client import SupervisorClient
from orchestrator.protocol.jobs import Share
from orchestrator.protocol.notices import Started, Usage
from orchestrator.runtime import debugging, jobs, task_logging
from orchestrator.runtime.execution.attempt import let_sigterm_kill_forks
from orchestrator.runtime.forkserver import (
    exit_cleanup,
    heap,
    preloading,
    rehearsal,
    shared_loading,
)
from orchestrator.runtime.tracing import relative_reads

# The exit code of a process that left nothing behind, which saves a search of the process table.
_CLEAN_EXIT = 117
# The worker may have hung up, and a library may have made SIGPIPE fatal.
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)
_decode_share = msgspec.json.Decoder(Share).decode


@dataclass
class _Child:
    """A forked process, and the socket on which the worker stops it and learns of its end."""

    pid: int
    status: socket.socket
    kill_at: float | None = None
    used: Usage = usage.NOTHING

    def kill(self) -> None:
        """Kill it with its descendants, which it will not reap, and so not account for."""
        self.used = usage.larger(self.used, usage.of_tree(self.pid))
        tree.kill_tree(self.pid)


class ForkServer:
    """Forks a process for each of the worker's orders, and reports when all of it is dead."""

    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._signals, self._wakeup = tree.wake_on(signal.SIGCHLD, signal.SIGTERM)
        self._forked: dict[int, _Child] = {}  # by the status socket's descriptor
        self._poll = select.poll()
        self._poll.register(control, select.POLLIN)
        self._poll.register(self._signals, select.POLLIN)
        self._open = True

    def serve(self) -> None:
        """Serve until the worker has no more use for this server and its last job has ended."""
        while self._open or self._forked:
            due = [forked.kill_at for forked in self._forked.values() if forked.kill_at]
            timeout = max(0, min(due) - time.monotonic()) * 1000 if due else None
            # One at a time: handling an event may close a descriptor that another names.
            # Orders to fork come last, as a busy worker may never run out of them.
            ready = [descriptor for descriptor, _ in self._poll.poll(timeout)]
            for descriptor in sorted(ready, key=self._control.fileno().__eq__)[:1]:
                if descriptor == self._signals:
                    if signal.SIGTERM in os.read(descriptor, 512):
                        return
                    self._reap()
                elif descriptor == self._control.fileno():
                    self._accept()
                else:
                    self._handle_order(self._forked[descriptor])
            for forked in self._forked.values():
                if forked.kill_at and forked.kill_at <= time.monotonic():
                    forked.kill_at = None
                    forked.kill()

    def _accept(self) -> None:
        try:
            order, descriptors, _, _ = socket.recv_fds(
                self._control, 1, 3 * sandbox_protocol.MOST_FORKS
            )
        except ConnectionError:
            order = b""
        if not order:
            self._poll.unregister(self._control)
            self._open = False
            return
        # Back to back: after a fork we copy each page that we write, and so write as few as we can.
        pids = []
        for at in range(0, len(descriptors), 3):
            try:
                pids.append(pid := os.fork())
            except OSError as error:
                pids.append(-(error.errno or 1))
                continue
            if pid == 0:
                self._run_in_fork(order, descriptors, at)
        for at, pid in enumerate(pids):
            self._keep(pid, *descriptors[3 * at : 3 * at + 3])

    def _keep(self, pid: int, channel: int, log: int, status_descriptor: int) -> None:
        """Watch a new fork. A negative `pid` is the number of the error that there was instead."""
        status = socket.socket(fileno=status_descriptor)
        if pid > 0:
            self._forked[status_descriptor] = _Child(pid, status)
            self._poll.register(status, select.POLLIN)
        else:
            with suppress(BrokenPipeError):
                os.write(log, f"Cannot fork: {os.strerror(-pid)}\n".encode())
            _report_exit(status, sandbox_protocol.NOT_STARTED, usage.NOTHING)
        os.close(channel)
        os.close(log)

    def _run_in_fork(self, order: bytes, descriptors: list[int], at: int) -> NoReturn:
        """Run a job or another server, and exit. Our errors go to the job's or worker's log."""
        channel, log = descriptors.pop(at), descriptors.pop(at)
        code, errors = 1, 2 if order == sandbox_protocol.SHARE else log
        try:
            self._close_inherited(descriptors)
            code = (
                _run_preloading_server(channel, log)
                if order == sandbox_protocol.SHARE
                else _run_job(channel, log)
            )
        except BaseException:
            task_logging.flush_output()
            os.write(errors, traceback.format_exc().encode(errors="backslashreplace"))
        finally:
            os._exit(code)

    def _close_inherited(self, descriptors: list[int]) -> None:
        """Close, in the fork, the sockets and signal handlers that are the server's."""
        signal.set_wakeup_fd(-1)  # asyncio, once imported, has done so already
        for descriptor in (self._wakeup, self._signals, *descriptors):
            os.close(descriptor)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for connection in (self._control, *(f.status for f in self._forked.values())):
            connection.close()

    def _handle_order(self, forked: _Child) -> None:
        """Terminate, kill or stop watching a child, as the worker has asked."""
        try:
            order = forked.status.recv(1)
        except ConnectionError:
            order = b""
        if order == sandbox_protocol.TERMINATE:
            os.kill(forked.pid, signal.SIGTERM)
            forked.kill_at = forked.kill_at or time.monotonic() + limits.KILL_GRACE_SECONDS
            return
        if order != sandbox_protocol.KILL:
            self._poll.unregister(forked.status)
        if order != sandbox_protocol.LET_GO:
            forked.kill()

    def _reap(self) -> None:
        """Collect the children that have ended, kill what they left, and report their ends."""
        ended: dict[int, int] = {}
        used: dict[int, resource.struct_rusage] = {}
        with suppress(ChildProcessError):
            while (waited := os.wait4(-1, os.WNOHANG))[0]:
                used[waited[0]] = waited[2]
                ended[waited[0]] = os.waitstatus_to_exitcode(waited[1])
        gone = [self._forked.pop(fd) for fd, f in list(self._forked.items()) if f.pid in ended]
        for forked in gone:
            with suppress(OSError):  # where orphans cannot be adopted, this is all there is
                os.killpg(forked.pid, signal.SIGKILL)
        if any(code != _CLEAN_EXIT for code in ended.values()):
            tree.kill_children(sparing={forked.pid for forked in self._forked.values()})
        for forked in gone:
            with suppress(KeyError):
                self._poll.unregister(forked.status)
            code = 0 if ended[forked.pid] == _CLEAN_EXIT else ended[forked.pid]
            _report_exit(
                forked.status, code, usage.larger(forked.used, usage.of_rusage(used[forked.pid]))
            )


def _report_exit(status: socket.socket, code: int, used: Usage) -> None:
    with status, suppress(OSError):
        report = sandbox_protocol.EXIT_REPORT.pack(code, used.peak_memory_bytes, used.cpu_seconds)
        status.send(report, _NO_SIGPIPE)


def _run_job(channel: int, log: int) -> int:
    """Run one job in a fresh fork, and return the exit code."""
    os.setpgid(0, 0)
    tree.adopt_orphans()
    tree.follow_parent(signal.SIGKILL)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.set_inheritable(log, False)
    os.set_inheritable(channel, False)
    task_logging.send_to_descriptor(log)
    link, pid = SupervisorClient(socket.socket(fileno=channel)), os.getpid()
    with suppress(ConnectionError):  # it was forked ahead of a need that never came
        os.write(channel, frame(Started(pid, usage.own_peak())))
    link.follow_forks()
    let_sigterm_kill_forks()
    relative_reads.watch()
    debugging.install(log)
    job = jobs.run_linked_job(link)
    if os.getpid() == pid:
        exit_cleanup.clean_up_after(job)
    task_logging.flush_output()
    if tree.has_children():
        if os.getpid() == pid:  # they are about to be killed, and no account will include them
            with suppress(OSError):
                link.tell(usage.of_tree(pid))
        return 0
    if threading.active_count() == 1 and os.getpid() == pid:
        link.say_goodbye(usage.own())  # which spares the hand-off the time that an exit takes
    return _CLEAN_EXIT


def _run_preloading_server(channel: int, log: int) -> int:
    """Become a server with a file's libraries imported, or with the file itself loaded.

    It returns only if those cannot be shared among forks.
    """
    os.close(log)
    control = socket.socket(fileno=channel)
    control.set_inheritable(False)
    tree.follow_parent(signal.SIGKILL)
    request = _decode_share(MessageReader(control).wait())
    if request.source:
        # Its objects stay mortal, so that a task that drops one sees it finalised.
        if shared_loading.load(request.source):
            _serve(control)
    elif preloading.import_libraries(request):
        heap.immortalise()
        _serve(control)
    return 1


def _serve(control: socket.socket) -> NoReturn:
    tree.adopt_orphans()
    tree.follow_parent(signal.SIGTERM)
    task_logging.flush_output()
    # The collector would otherwise touch, and so copy, every page in every fork.
    gc.freeze()
    gc.enable()
    heap.collapse()
    server = ForkServer(control) if threading.active_count() == 1 else None
    with suppress(ConnectionError):  # the worker has gone, which `serve` finds too
        found = frame((sorted(preloading.missed), preloading.import_seconds))
        control.sendall(sandbox_protocol.READY + found if server else sandbox_protocol.UNFIT)
    if server:
        server.serve()
    tree.kill_children()
    os._exit(0)


def main() -> None:
    control = socket.socket(fileno=int(sys.argv[1]))
    control.set_inheritable(False)
    del sys.argv[1:]
    tree.follow_parent(signal.SIGTERM)
    for stream in (sys.stdout, sys.stderr):
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    tree.volunteer_for_oom_kill()
    gc.disable()
    task_logging.configure()
    preloading.warm_up()
    rehearsal.rehearse()
    exit_cleanup.note_our_handlers()
    heap.immortalise()
    _serve(control)
