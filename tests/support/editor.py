"""An editor, as far as debugging goes: it launches a command under debugpy, as VS Code does."""

import itertools
import json
import queue
import socket
import subprocess
import sys
import threading

from support.command import clean_environment


class Session:
    """One connection of the Debug Adapter Protocol, for one process."""

    def __init__(self, editor, reader, writer):
        self._editor, self._reader, self._writer = editor, reader, writer
        self._numbers, self._replies = itertools.count(1), {}
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, command, **arguments):
        number = next(self._numbers)
        self._replies[number] = reply = queue.Queue()
        message = {"seq": number, "type": "request", "command": command, "arguments": arguments}
        body = json.dumps(message).encode()
        self._writer.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self._writer.flush()
        return reply

    def ask(self, command, **arguments):
        reply = self.send(command, **arguments).get(timeout=60)
        assert reply["success"], reply
        return reply.get("body")

    def begin(self, how, configuration):
        self.ask("initialize", adapterID="debugpy", linesStartAt1=True, pathFormat="path")
        self.send(how, **configuration)

    def _read(self):
        while header := self._reader.readline():
            self._reader.readline()
            message = json.loads(self._reader.read(int(header.split(b":")[1])))
            if message["type"] == "response":
                self._replies[message["request_seq"]].put(message)
            elif message["type"] == "event":
                self._editor.on_event(self, message["event"], message.get("body"))


class Editor:
    """Has one breakpoint, and follows the processes that the command starts."""

    def __init__(self, file, line):
        self._breakpoint = {"source": {"path": str(file)}, "breakpoints": [{"line": line}]}
        self._adapter = subprocess.Popen(
            [sys.executable, "-m", "debugpy.adapter"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._first = Session(self, self._adapter.stdout, self._adapter.stdin)
        self.stops, self.exit_codes, self.output = queue.Queue(), queue.Queue(), ""

    def launch(self, command, *arguments):
        self._first.begin(
            "launch",
            {
                "module": "orchestrator",
                "args": [*map(str, arguments)],
                "env": clean_environment(**command.variables),
                "console": "internalConsole",
            },
        )

    def on_event(self, session, event, body):
        if event == "initialized":
            session.send("setBreakpoints", **self._breakpoint)
            session.send("configurationDone")
        elif event == "debugpyAttach":
            threading.Thread(target=self._attach, args=(body,), daemon=True).start()
        elif event == "stopped":
            self.stops.put((session, body["threadId"]))
        elif event == "output" and session is self._first:
            self.output += body["output"]
        elif event == "exited" and session is self._first:
            self.exit_codes.put(body["exitCode"])

    def _attach(self, configuration):
        link = socket.create_connection(("127.0.0.1", configuration["connect"]["port"]))
        Session(self, link.makefile("rb"), link.makefile("wb")).begin("attach", configuration)

    def close(self):
        """The launcher ends the command when the adapter has gone."""
        self._adapter.kill()
        self._adapter.wait()
