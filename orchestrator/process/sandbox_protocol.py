"""The few bytes that pass between a worker, its guard and its fork servers."""

import socket
import struct

# Worker to guard: an order and a deadline. START brings a socket, on which the launch follows.
GUARD_ORDER = struct.Struct("!cd")
EXTEND = b"e"
START = b"s"
SWEEP = b"w"  # brings a socket, which is closed once whatever a dead fork server left is dead too

# On a fork server's command line: it will fork so often that a slower start pays.
LONG_LIVED = "--long-lived"

# Fork server to worker, once.
# A message follows: the modules that its libraries have looked for in vain, and the CPU seconds
# that it spent on imports.
READY = b"r"
UNFIT = b"u"  # preloading started a thread, which a fork would lose

# Worker to fork server. For each process, FORK brings its channel, its log and its status socket.
FORK = b"f"
MOST_FORKS = 4
# As FORK, but the process is sent libraries and perhaps a file to load, and then serves forks.
SHARE = b"h"

# On the status socket. Closing it kills the process at once.
TERMINATE = b"t"  # SIGTERM, and SIGKILL after a grace period
KILL = b"k"
LET_GO = b"l"  # it will exit by itself, so closing the socket is no order to kill
# Sent once every descendant is dead: the code (negative for a signal), peak bytes and CPU seconds.
EXIT_REPORT = struct.Struct("!iqd")
NOT_STARTED = 1000

# A program that user code has started, to the worker: its job's key, and then one question.
KEY_LENGTH = 32
# A process that has stopped in a debugger, to the command with the terminal: a key, and its id.
BORROWER = struct.Struct("!i")


def socket_address(name: str) -> str:
    """Return the address of the Unix socket with this name.

    The environment cannot hold the zero that begins an abstract name, so @ stands for it.
    """
    return f"\0{name[1:]}" if name.startswith("@") else name


def call(connection: socket.socket, address: str) -> None:
    """Connect to an address, which is a key and then a socket's name, and send the key."""
    connection.connect(socket_address(address[KEY_LENGTH:]))
    connection.sendall(address[:KEY_LENGTH].encode())
