"""Run inside a new network namespace: `other_machine.py FOLDER COMMAND…`.

Each Unix socket FOLDER/PORT appears as that port on the namespace's loopback. Nothing else can be
reached from there.
"""

import fcntl
import socket
import struct
import subprocess
import sys
from pathlib import Path

from relay import Relay

SET_FLAGS, UP = 0x8914, 0x1

if __name__ == "__main__":
    with socket.socket() as control:
        fcntl.ioctl(control, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    for path in Path(sys.argv[1]).iterdir():
        Relay(str(path), socket.create_server(("127.0.0.1", int(path.name))))
    sys.exit(subprocess.call(sys.argv[2:]))
