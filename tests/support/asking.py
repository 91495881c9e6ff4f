"""Jobs under --ask, on a pty whose replies the test writes."""

import re

import pexpect

from harness import PRELUDE
from records import logged

JOB = f"""ONLY_BY_PROXY = False{PRELUDE}
import select, threading, tty
PORT = int(sys.argv[1])
def reach(host="svc.test"):
    return "reached" if exchange(host, PORT, b"hello") == "hello" else "refused"
def start(host="svc.test"):
    results = []
    thread = threading.Thread(target=lambda: results.append(reach(host)), daemon=True)
    thread.start()
    return lambda: thread.join() or results[0]
def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.02)
def keep_keys():
    tty.setraw(0)
    def copy(keys=os.open("keys", os.O_WRONLY | os.O_CREAT)):
        while os.write(keys, os.read(0, 1000)):
            pass
    threading.Thread(target=copy, daemon=True).start()
"""


def asking_job(box, server, script, *flags):
    name = box.write("job.py", JOB + script).name
    return box.command("python3", "-Su", name, server.port, flags=["--ask", *flags])


def spawn(box, argv):
    argv = [*box.as_user(), *argv]
    terminal = pexpect.spawn(argv[0], argv[1:], env=box.env, encoding="latin-1", timeout=20, dimensions=(24, 100))
    terminal.delaybeforesend = None
    return terminal


def await_question(terminal):
    """Returns the replies to its queries."""
    terminal.expect_exact("asks to connect")
    return "".join(f"\x1b[1;{column}R" for column in re.findall(r"\x1b\[1;(\d+)H\x1b\[6n", terminal.before))


def answers(box):
    return [(event["action"], event["target"].split(":")[0]) for event in logged(box, type="answer")]
