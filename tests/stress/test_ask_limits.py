"""The limits of --ask, which take two minutes to reach."""

import pexpect

from asking import answers, asking_job, await_question, spawn
from tmux import PROMPT


def test_a_timeout_is_final_and_questions_run_out(box, lab):
    script = 'start("other.test"); await_file("go"); print(reach("other.test"), *[reach() for _ in range(52)], "end")'
    with spawn(box, asking_job(box, lab.serve(), script)) as terminal:
        terminal.send(await_question(terminal))
        terminal.expect_exact("\x1b[?1049l", timeout=70)
        box.write("go", "")
        for _ in range(49):
            terminal.expect(r"\x1b\[2J(?=\x1b\]104)")
            terminal.send(await_question(terminal))
            terminal.expect_exact(PROMPT)
            terminal.send("o\r")
        terminal.expect_exact("refused " + "reached " * 49 + "refused " * 3 + "end")
        terminal.expect(pexpect.EOF)
    assert answers(box) == [("timeout", "other.test"), *[("once", "svc.test")] * 49, ("unasked", "svc.test")]
