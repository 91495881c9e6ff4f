"""Runs that stay going on while a test works with them."""

import json
import socket
import struct
import subprocess

from harness import succeeded


class Job:
    """A shell inside a sandbox, which runs each line that it is sent."""

    def __init__(self, box, *flags, wrapper=(), **options):
        command = [*wrapper, *box.command("sh", flags=flags)]
        self.box, self.process = box, box.start(*command, stdin=subprocess.PIPE, **options)
        self.id = self.run("echo $AA_SESSION_ID").strip()

    def run(self, script):
        """Returns what it printed, to stderr too."""
        self.process.stdin.write(f"{{ {script}\n}} 2>&1 </dev/null; echo; echo done\n")
        self.process.stdin.flush()
        return "".join(iter(self._line, "done\n"))[:-1]

    def _line(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return line

    def end(self):
        self.process.communicate("")
        return self.process.returncode

    def events(self):
        lines = succeeded(self.box.bare(self.box.aasm, "logs", "--json", self.id)).splitlines()
        return list(map(json.loads, lines[1:]))

    @property
    def socket(self):
        return self.box.home / f".aasm/running/{self.id}.socket"


def running(box):
    return json.loads(succeeded(box.bare(box.aasm, "ps", "--json")))


def encode(*values):
    """As the control protocol does."""
    texts = (value.encode() + b"\0" if isinstance(value, str) else value for value in values)
    return b"".join(struct.pack("I", len(v)) + v if isinstance(v, bytes) else struct.pack("I", v) for v in texts)


def connect(path):
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect(str(path))
    return connection
