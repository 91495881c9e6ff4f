"""Runs from a real interactive shell on a real pty."""

import os
import select
import shlex
import shutil
import signal
import termios
from pathlib import Path

import pexpect
import pytest

from harness import DROP, GID, UID, child_named, on_every_backend, on_native_too, processes_with, succeeded, wait_for


class Shell:
    def __init__(self, box):
        self.run = shlex.join(box.command())
        command = [*DROP, "bash", "--norc", "--noediting", "-i"]
        self.pty = pexpect.spawn(
            command[0],
            command[1:],
            cwd=box.project,
            env={**box.env, "PS1": "outer> "},
            encoding="utf-8",
            timeout=30,
            dimensions=(30, 100),
            preexec_fn=lambda: os.fchown(0, UID, GID),
        )
        self.pty.delaybeforesend = None
        self.expect("outer> ")
        self.modes = self.current_modes()

    def current_modes(self):
        return termios.tcgetattr(self.pty.child_fd)

    def expect(self, text):
        self.pty.expect_exact(text)
        return self.pty.before

    def enter(self, line, then="outer> "):
        """R stands for the runner."""
        self.pty.send(line.replace("R ", f"{self.run} ") + "\r")
        return self.expect(then) if then else None

    def output_of(self, line, prompt="outer> "):
        return self.enter(line, prompt).split("\r\n", 1)[1]

    def wait_until_relayed(self):
        wait_for(lambda: not self.current_modes()[3] & termios.ISIG)

    def press(self, letter, then):
        self.pty.sendcontrol(letter)
        return self.expect(then)

    def check_sane(self, status):
        assert self.current_modes() == self.modes
        assert self.output_of("echo $?").endswith(f"{status}\r\n")


@pytest.fixture
def shell(box):
    made = Shell(box)
    yield made
    made.pty.close(force=True)


@on_every_backend
def test_an_interactive_shell_has_job_control(shell):
    prompt = "inner> "
    shell.enter("R env PS1=inner'> ' bash --norc --noediting", prompt)
    shell.wait_until_relayed()
    shell.enter("sh -c 'echo start''ed; exec sleep 60'", "started")
    shell.press("c", prompt)
    assert shell.output_of("echo $?", prompt) == "130\r\n"

    shell.enter("sh -c 'echo start''ed; exec sed s/a/b/'", "started")
    assert "Stopped" in shell.press("z", prompt)
    shell.enter("fg", "s/a/b/")
    shell.enter("banana", "bbnana")
    shell.press("d", prompt)

    assert shell.output_of("stty size", prompt) == "30 100\r\n"
    shell.pty.setwinsize(40, 120)
    wait_for(lambda: shell.output_of("stty size", prompt) == "40 120\r\n")
    assert shell.output_of("echo direct >/dev/tty; tty", prompt).startswith("direct\r\n/dev/pts/")
    shell.enter("exit 3")
    shell.check_sane(3)


@pytest.mark.parametrize("line", ["R sed s/a/b/", "sh -c 'R sed s/a/b/; true'"], ids=["job", "in-a-script"])
@on_every_backend
def test_ctrl_z_gives_a_sane_prompt_and_fg_resumes(shell, line):
    shell.enter(line, None)
    shell.wait_until_relayed()
    assert "Stopped" in shell.press("z", "outer> ")
    wait_for(lambda: shell.current_modes() == shell.modes)
    shell.enter("fg", None)
    shell.wait_until_relayed()
    shell.enter("banana", "bbnana")
    shell.press("d", "outer> ")
    shell.check_sane(0)


@pytest.mark.parametrize("pipeline", ["", "| cat"], ids=["relayed", "piped"])
def test_ctrl_c_ends_the_callers_loop(shell, pipeline):
    shell.enter(f"for i in 1 2; do R sh -c 'echo start''ed; exec sleep 60' {pipeline}; done", "started")
    assert "started" not in shell.press("c", "outer> ")
    shell.check_sane(130)


@on_native_too
def test_a_terminal_that_nobody_reads_holds_up_only_the_output(box, shell):
    """Once the printing thread is blocked, each of these needs the supervisor: a mediated or refused call, a signal."""
    box.write(
        "job.py",
        """
import os, signal, socket, threading, time
printed = 0
def flood():
    global printed
    while True:
        printed += os.write(1, b"x" * 1000)
signal.signal(signal.SIGUSR1, lambda *_: open("signalled", "w"))
threading.Thread(target=flood, daemon=True).start()
before = None
while before != printed or not printed:
    before = printed
    time.sleep(0.2)
socket.socket()
os.system("unshare -U true 2>/dev/null")
open("answered", "w")
while not os.path.exists("signalled"):
    time.sleep(0.01)
os._exit(3)
""",
    )
    shell.enter("R /usr/bin/python3 job.py", None)
    wait_for((box.project / "answered").exists)
    os.kill(child_named(shell.pty.pid, "aasm"), signal.SIGUSR1)
    wait_for((box.project / "signalled").exists)
    shell.expect("outer> ")
    shell.check_sane(3)


@pytest.mark.parametrize("program_has_exited", [False, True])
def test_sigterm_ends_a_run_whose_terminal_nobody_reads(box, shell, program_has_exited):
    box.write(
        "job.py",
        """
import os, select, time
os.set_blocking(1, False)
while select.select([], [1], [], 0.5)[1]:
    os.write(1, b"x" * 1000)
open("full", "w")
while not os.path.exists("leave"):
    time.sleep(0.01)
""",
    )
    shell.enter("R /usr/bin/python3 job.py", None)
    wait_for((box.project / "full").exists)
    runner = child_named(shell.pty.pid, "aasm")
    if program_has_exited:
        init = os.pidfd_open(child_named(runner, "aasm-launch"))
        box.write("leave", "")
        assert select.select([init], [], [], 20)[0]
        os.close(init)
    os.kill(runner, signal.SIGTERM)
    wait_for(lambda: not Path(f"/proc/{runner}").exists())
    shell.expect("outer> ")
    shell.check_sane(0 if program_has_exited else 128 + signal.SIGTERM)


def test_pipes_pass_through_with_stderr_on_the_terminal(shell):
    assert shell.output_of("echo x | R cat | wc").split() == ["1", "1", "2"]
    output = shell.output_of(r"printf 'a\r\n\3\0' | R sh -c 'cat; test -t 2 && echo note >&2' | od -An -tx1")
    assert sorted(output.split("\r\n")) == ["", " 61 0d 0a 03 00", "note"]
    shell.check_sane(0)


def test_a_pager_downstream_keeps_the_keyboard(shell):
    shell.enter(
        "R sh -c 'echo go; while [ ! -e done ]; do sleep 0.01; done' | "
        "{ read go; echo wait''ing; read key </dev/tty; echo got $key; touch done; }",
        "waiting",
    )
    assert shell.current_modes() == shell.modes
    shell.enter("q", "got q")
    shell.expect("outer> ")


def test_a_program_in_a_pipeline_gets_the_keyboard_when_it_asks(shell):
    shell.enter("echo piped | R sh -c 'read key </dev/tty; cat; echo got $key' | cat", None)
    shell.wait_until_relayed()
    lines = shell.enter("typed").splitlines()[1:]
    # The echo comes through the relay and the rest through the pipe, so it has no fixed place.
    assert lines.count("typed") == 1
    assert [line for line in lines if line != "typed"] == ["piped", "got typed"]
    shell.check_sane(0)


def test_a_background_run_stops_for_input_and_fg_resumes_it(shell):
    shell.enter("R sed s/a/b/ &")
    wait_for(lambda: "Stopped" in shell.output_of("jobs"))
    assert shell.current_modes() == shell.modes
    shell.enter("fg", None)
    shell.wait_until_relayed()
    shell.enter("banana", "bbnana")
    shell.press("d", "outer> ")
    shell.check_sane(0)


def test_kill_ends_a_run_that_has_stopped_for_input(shell):
    """The shell sends SIGTERM and then SIGCONT. In the other order, the program would stop for input again."""
    for _ in range(20):
        shell.enter("R cat &")
        wait_for(lambda: "Stopped" in shell.output_of("jobs"))
        stat = Path(f"/proc/{child_named(shell.pty.pid, 'aasm')}/stat")
        shell.enter("kill %%")
        wait_for(lambda: not stat.exists())
        assert "Stopped" not in shell.output_of("jobs")


def test_bg_lets_a_stopped_run_finish(box, shell):
    """Not dash, which cannot stop while it waits in vfork for a child that has stopped."""
    shell.enter("R bash -c 'while [ ! -e go ]; do sleep 0.01; done; echo fini''shed'", None)
    shell.wait_until_relayed()
    shell.press("z", "outer> ")
    shell.enter("bg")
    box.write("go", "")
    shell.expect("finished\r\n")
    assert shell.current_modes() == shell.modes


@on_every_backend
def test_all_output_arrives(shell):
    assert shell.output_of("R seq 50000").split("\r\n")[:-1] == [str(number) for number in range(1, 50001)]


def test_input_typed_ahead_arrives_with_its_end(shell):
    shell.enter("read line; R wc -c", None)
    shell.pty.send("first\rabc\r\x04")
    assert shell.expect("outer> ").endswith("4\r\n")


def test_the_modes_are_restored_whatever_the_program_did(shell):
    shell.enter("R sh -c 'stty raw -echo; kill -KILL $$'")
    shell.check_sane(137)


def test_the_program_cannot_type_into_the_callers_shell(box, shell):
    box.write(
        "inject.py", "import fcntl, termios\nfor c in b'touch pwned\\n': fcntl.ioctl(0, termios.TIOCSTI, bytes([c]))\n"
    )
    shell.enter("R /usr/bin/python3 inject.py")
    shell.check_sane(1)
    assert not (box.project / "pwned").exists()
    if "Error" in shell.enter("/usr/bin/python3 inject.py"):
        pytest.skip("this kernel has no TIOCSTI")
    wait_for((box.project / "pwned").exists)


def test_closing_the_terminal_ends_the_run(box, shell):
    word = f"marker-{box.base.name}"
    shell.enter(f"R sh -c 'sleep 60; : {word}'", None)
    shell.wait_until_relayed()
    assert processes_with(word)
    shell.pty.close()
    wait_for(lambda: not processes_with(word))


def test_a_command_substitution_can_read_the_terminal(shell):
    shell.enter("x=$(R head -1); echo got $x", None)
    shell.wait_until_relayed()
    shell.enter("typed", "got typed")


def test_a_program_that_only_polls_gets_a_line_that_nobody_else_reads(box, shell):
    box.write(
        "poll.py", "import select\nprint('polling', flush=True)\nselect.select([0], [], [])\nprint('got', input())\n"
    )
    shell.enter("R /usr/bin/python3 poll.py | cat", "polling")
    assert "got typed\r\n" in shell.enter("typed")
    shell.check_sane(0)


COPY = r"\033]52;c;ZHVtbXk=\a"
SET, UNDONE = "\033[?1049h\033[?25l\033[?1003h", "\033[?25h\033[?1003l\033[?1049l"


@on_every_backend
def test_no_descriptor_of_the_terminal_reaches_the_clipboard(box, shell):
    box.write("job", f"for fd in 0 1 2 3; do printf '<{COPY}>' >&$fd; done; printf '<{COPY}>' >/dev/tty")
    assert shell.output_of("sh job 3>&1").count("]52;") == 5
    shell.run = shlex.join(box.command(flags=["--keep-fd", "3"]))
    for opened in ("3>&1", "3>/dev/tty"):
        assert shell.output_of(f"R sh job {opened}") == "<>" * 5


@on_every_backend
def test_the_callers_terminal_cannot_be_opened_by_name(box, shell):
    name = os.readlink(f"/proc/{shell.pty.pid}/fd/0")
    box.write("job", f"for path in {name} /proc/*/fd/[0-2]; do [ -c $path ] && printf '{COPY}' >$path; done; echo end")
    shell.run = shlex.join(box.command(flags=["--quiet", "--write", name]))
    output = shell.output_of("R sh job")
    assert "end" in output and "]52;" not in output


@pytest.mark.parametrize(
    "fd, others, cure", [(3, "</dev/null >log 2>&1", "on the terminal too"), (40, "2>log", "below 32")]
)
def test_a_kept_terminal_that_cannot_be_relayed_refuses(box, shell, fd, others, cure):
    shell.run = shlex.join(box.command(flags=["--keep-fd", fd]))
    shell.enter(f"R true {fd}>/dev/tty {others}")
    shell.check_sane(125)
    assert cure in (box.project / "log").read_text()


def test_output_is_filtered_when_input_is_another_terminal(box, shell):
    master, other = os.openpty()
    with open(master), open(other):
        os.fchown(other, UID, GID)
        assert shell.output_of(f"R printf '<{COPY}>' <{os.ttyname(other)}") == "<>"


@pytest.mark.parametrize("end", ["exit 1", "kill -SEGV $$", "kill -KILL $$"])
@on_every_backend
def test_the_modes_that_a_job_leaves_are_undone(box, shell, end):
    box.write("job", f"ulimit -c 0; printf '{SET}'; {end}")
    assert shell.output_of("R sh job").startswith(SET + UNDONE)


def test_modes_are_undone_while_a_job_is_stopped_and_when_it_is_ended(box, shell):
    box.write("job", f"printf '{SET}'; exec sleep 60")
    shell.enter("R sh job", SET)
    shell.wait_until_relayed()
    assert UNDONE in shell.press("z", "Stopped")
    shell.enter("fg", SET)
    os.kill(child_named(shell.pty.pid, "aasm"), signal.SIGTERM)
    assert shell.expect("outer> ").startswith(UNDONE)


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
@pytest.mark.parametrize("confined", [False, True])
def test_a_real_terminal_keeps_its_clipboard_and_its_modes(box, confined):
    box.write("job", f"printf '{COPY}{SET}'; kill -KILL $$")
    box.write("tmux.conf", "set -s set-clipboard on")
    job = shlex.join(box.command("sh", "job") if confined else ["sh", "job"])
    tmux = ["tmux", "-S", box.outside / "tmux", "-f", "tmux.conf"]

    def ask(*words):
        return succeeded(box.bare(*tmux, *words, env={"SHELL": "/bin/sh"}))

    ask("new-session", "-d", f"{job}; echo ended; exec sleep 60")
    try:
        wait_for(lambda: "ended" in ask("capture-pane", "-p"))
        found = ask("list-buffers", "-F", "#{buffer_sample}") + ask(
            "display", "-p", "#{alternate_on} #{mouse_any_flag} #{cursor_flag}"
        )
    finally:
        ask("kill-server")
    assert found == ("0 0 1\n" if confined else "dummy\n1 1 0\n")
