"""aasm exec from a real interactive shell on a real pty."""

import os
import termios

import pexpect
import pytest

from harness import DROP, GID, UID, on_native_too, wait_for
from live import Job


class Shell:
    def __init__(self, box):
        command = [*DROP, "bash", "--norc", "--noediting", "-i"]
        self.pty = pexpect.spawn(
            command[0],
            command[1:],
            cwd=box.project,
            env={**box.env, "PS1": "outer> ", "PATH": f"{box.aasm.parent}:{box.env['PATH']}"},
            encoding="utf-8",
            timeout=30,
            dimensions=(30, 100),
            preexec_fn=lambda: os.fchown(0, UID, GID),
        )
        self.pty.delaybeforesend = None
        self.send("", "outer> ")
        self.modes = termios.tcgetattr(self.pty.child_fd)

    def send(self, keys, then):
        self.pty.send(keys)
        self.pty.expect_exact(then)
        return self.pty.before

    def wait_until_relayed(self):
        wait_for(lambda: not termios.tcgetattr(self.pty.child_fd)[3] & termios.ISIG)

    def check_sane(self, status):
        assert termios.tcgetattr(self.pty.child_fd) == self.modes
        assert self.send("echo $?\r", "outer> ").endswith(f"{status}\r\n")


@pytest.fixture
def shell(box):
    made = Shell(box)
    yield made
    made.pty.close(force=True)


@on_native_too
def test_a_shell_has_a_terminal_of_its_own(box, shell):
    job = Job(box)
    shell.send("aasm exec -- env PS1=in'ner> ' bash --norc --noediting -i\r", "inner> ")
    shell.wait_until_relayed()
    device = os.stat(f"/proc/{shell.pty.pid}/fd/0")
    shown = shell.send("stat -Lc %d:%i /dev/stdin; stty size\r", "inner> ")
    assert "30 100" in shown and f"{device.st_dev}:{device.st_ino}" not in shown and "stat:" not in shown
    for path in ("/dev/tty", "/dev/stderr"):
        shell.send(f"echo $((6 * 7)) >{path}\r", "42\r\ninner> ")
    shell.pty.setwinsize(40, 120)
    shell.send("until [ \"$(stty size)\" = '40 120' ]; do sleep 0.01; done\r", "inner> ")
    shell.send("sh -c 'echo $((6 * 7)); exec sleep 60'\r", "42\r\n")
    assert "Stopped" in shell.send("\x1a", "inner> ")
    assert "\x1b]52" not in shell.send("printf '\\033]52;c;aGk=\\007\\033[1mbold'\r", "\x1b[1mbold")
    shell.send("kill -9 %1; disown %1; echo $((6 * 7))\r", "42\r\n")
    shell.send("sleep 60 & disown; exit 3\r", "outer> ")
    shell.check_sane(3)
    assert job.end() == 0


@on_native_too
def test_ctrl_z_stops_the_client_with_its_program_and_ctrl_c_ends_both(box, shell):
    job = Job(box)
    shell.send("aasm exec -- sh -c 'echo $((6 * 7)); exec tr a-z A-Z'\r", "42\r\n")
    shell.wait_until_relayed()
    assert "Stopped" in shell.send("\x1a", "outer> ")
    shell.check_sane(148)
    assert job.run("echo going") == "going\n"
    shell.send("fg\r", "A-Z'")
    shell.wait_until_relayed()
    shell.send("again\r", "AGAIN")
    shell.send("\x03", "outer> ")
    shell.check_sane(130)
    assert "PIPED" in shell.send("echo piped | aasm exec -- tr a-z A-Z | cat\r", "outer> ")


@on_native_too
def test_the_terminal_is_restored_when_the_run_ends_first(box, shell):
    job = Job(box)
    shell.send("aasm exec -- sh -c 'echo $((6 * 7)); sleep 60'\r", "42\r\n")
    assert job.end() == 0 and "has ended" in shell.send("", "outer> ")
    shell.check_sane(137)
