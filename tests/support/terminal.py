"""A command on a terminal of its own, with someone who reads and types."""

import fcntl
import os
import pty
import re
import select
import termios
from contextlib import suppress

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r")


class OnTerminal:
    def __init__(self, command, *arguments):
        self._keyboard, self.device = pty.openpty()
        self.process = command.given(TERM="xterm").start(
            *arguments,
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.device),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),  # for Ctrl-C to be a signal
        )
        self._shown, self._seen = b"", 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)
        os.close(self.device)

    @property
    def screen(self):
        return _ESCAPES.sub("", self._shown.decode(errors="replace"))

    def _read(self, seconds):
        if ready := select.select([self._keyboard], [], [], seconds)[0]:
            with suppress(OSError):
                self._shown += os.read(self._keyboard, 65536)
        return ready

    def until(self, text):
        """What has been shown since the last call, up to this text."""
        while (at := self.screen.find(text, self._seen)) < 0:
            assert self._read(60), f"{text!r} is not on the screen:\n{self.screen}"
        new, self._seen = self.screen[self._seen : at], at + len(text)
        return new

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def interrupt(self):
        """Press Ctrl-C at pdb's prompt. Python misses one that comes before it waits for a key."""
        while "KeyboardInterrupt" not in self.screen[self._seen :]:
            if not self._read(0.5):
                self.type("\x03")
        self.until("(Pdb) ")

    def ask(self, line):
        """Type at pdb's prompt, and return what comes before the next."""
        self.type(f"{line}\n")
        return self.until("(Pdb) ")

    def exit_code(self):
        while self._read(0.05) or self.process.poll() is None:
            pass
        return self.process.returncode
