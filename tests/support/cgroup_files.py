"""Files like those in which the kernel describes a machine and its cgroups, in a test's folder.

As a program it is `orchestrator` in a container of a given size, which its processes really fill.
"""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

from workers.sandbox import memory_monitor
from workers.sandbox.headroom import Headroom

MB = 1024 * 1024


def describe(folder, cgroups, *, version=2, ours="/pod/worker", root="/", swap=0):
    """`cgroups` holds the files of each folder below the mount. Returns what stands for /proc."""
    kind = "cgroup2 cgroup2 rw" if version == 2 else "cgroup cgroup rw,memory"
    files = {
        "proc/meminfo": f"MemTotal: {8 << 20} kB\nMemAvailable: {6 << 20} kB\nSwapFree: {swap} kB",
        "proc/self/cgroup": f"0::{ours}" if version == 2 else f"4:memory:{ours}\n0::/",
        "proc/self/mountinfo": "1 0 0:1 / /cpu rw - cgroup cgroup rw,cpu\n"
        f"2 0 0:2 {root} {folder}/cgroup rw shared:4 - {kind}",
    }
    for path, values in cgroups.items():
        files |= {f"cgroup/{path}/memory.{name}": value for name, value in values.items()}
    for name, value in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{value}\n")
    return folder / "proc"


class FilledByOurProcesses(Headroom):
    def __init__(self, folder, size):
        self._current = folder / "cgroup/pod/memory.current"
        stat = "active_file 0\ninactive_file 0"
        super().__init__(describe(folder, {"pod": {"max": size, "current": 0, "stat": stat}}))

    def rooms(self):
        used = 0
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                memory = process.memory_info()
                used += memory.rss - memory.shared
        self._current.write_text(str(used))
        return super().rooms()


if __name__ == "__main__":
    from orchestrator.cli.main import main

    place, megabytes = Path(sys.argv.pop(1)), int(sys.argv.pop(1))
    memory_monitor.Headroom = lambda: FilledByOurProcesses(place, megabytes * MB)
    main()
