"""Faults that last a while."""

import os
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

# TEST_LEASE=30 runs the fault tests with the default lease, and outages to match.
LEASE = float(os.environ.get("TEST_LEASE", "5"))


def let_it_last(leases):
    """The length of a fault is part of the fault, so there is no condition to wait on."""
    time.sleep(leases * LEASE)


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@contextmanager
def frozen(pid, *, children=False):
    processes = [psutil.Process(pid)]
    signal_all(processes, signal.SIGSTOP)
    if children:
        processes += processes[0].children(recursive=True)
        signal_all(processes, signal.SIGSTOP)
    try:
        yield
    finally:
        signal_all(processes, signal.SIGCONT)


@contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


def peak_megabytes(pid):
    with Path(f"/proc/{pid}/status").open() as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def leader_pid(cluster):
    holders = cluster.sql("SELECT holder FROM leader WHERE holder IS NOT NULL")
    return next((int(holder.split(":")[-2]) for (holder,) in holders), None)


def outcomes(run):
    return {(task["state"], task["tries"]) for task in run["tasks"].values()}


ALL_RAN_ONCE = {("success", 1)}
