"""A signal that comes before the mediator has received a call fails it, unless the call is restarted."""

import os
import re

import pytest

from harness import REPOSITORY, succeeded
from mediation import in_both_modes

# Before that, the kernel can also report an interruption of a call that has just been answered.
NEVER_REPEATS_A_CALL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 17)


def failures(box, handler, *flags):
    *failed, totals = box.ok(f"exec ./signal_stream {handler} 100 200", flags=flags).splitlines()
    assert int(totals.split()[1]) > 0
    return {line for line in failed if NEVER_REPEATS_A_CALL or line.startswith("EINTR")}


@pytest.mark.slow_in_guest
@in_both_modes
def test_a_stream_of_signals_fails_no_call_with_the_shim_or_with_sa_restart(box):
    source = box.write("signal_stream.c", (REPOSITORY / "tests/e2e/programs/signal_stream.c").read_bytes())
    box.host(f"gcc -D_GNU_SOURCE -o signal_stream {source}")
    assert failures(box, "interrupt") == set()
    assert failures(box, "restart", "--trace", "off") == set()
    assert any(line.startswith("EINTR") for _ in range(20) for line in failures(box, "interrupt", "--trace", "off"))


@in_both_modes
def test_a_signal_interrupts_the_open_of_a_fifo_unless_its_handler_restarts_calls(box):
    script = """
        import ctypes
        libc = ctypes.CDLL(None, use_errno=True)
        os.mkfifo("fifo")
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        for flags in (os.O_RDONLY, os.O_WRONLY):
            print(libc.open(b"fifo", flags), errno.errorcode[ctypes.get_errno()])
        signal.siginterrupt(signal.SIGALRM, False)
        handled, wakeup = os.pipe2(os.O_NONBLOCK)
        os.set_blocking(handled, True)
        if not os.fork():
            os.read(handled, 1), os.read(handled, 1)
            os.write(os.open("fifo", os.O_WRONLY), b"text")
            os._exit(0)
        signal.set_wakeup_fd(wakeup)
        print(os.read(libc.open(b"fifo", os.O_RDONLY), 9))
        signal.setitimer(signal.ITIMER_REAL, 0)"""
    assert succeeded(box.python(script)) == "-1 EINTR\n-1 EINTR\nb'text'\n"
