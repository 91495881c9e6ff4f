"""--ask, in tmux and on a pty whose replies the test writes."""

import functools

import pexpect
import pytest

from asking import answers, asking_job, await_question, spawn
from harness import on_native_too, succeeded, wait_for
from tmux import PROMPT, Tmux


@pytest.fixture
def server(lab):
    return lab.serve()


@pytest.fixture
def job(box, server):
    return functools.partial(asking_job, box, server)


@pytest.fixture
def tmux(box, lab, needs):
    needs("tmux")
    with Tmux(box) as made:
        yield made


def keys(box):
    return (box.project / "keys").read_bytes().decode()


def check_sound(tmux):
    tmux.wait("outer>")
    tmux.press("stty -a | grep -o -- '-\\?icanon .* -\\?echo ' | sed s/^/modes:/", "Enter")
    assert "modes:icanon iexten echo" in tmux.wait("modes:i") and tmux.show("alternate_on") == ["0"]


@on_native_too
def test_each_answer_covers_what_it_says(box, lab, server, job, tmux):
    lab.records["kept.test"] = lab.records["svc.test"]
    script = """
print("before")
print(*[result() for result in [start(), start(), start()]], reach())
print(reach("other.test"), reach("other.test"), reach("kept.test"), reach("kept.test"), "end")"""
    tmux.enter(job(script))
    question = tmux.wait(PROMPT)
    assert (
        f"svc.test:{server.port}\n" in question and "this name and port only" in question and "before" not in question
    )
    assert not server.connections and "svc.test" not in lab.queries
    tmux.answer("o")
    tmux.wait(PROMPT)
    assert server.connections == 1
    for letter in ["run", "n", "A"]:
        tmux.answer(letter)
    assert "before\nreached reached reached reached\nrefused refused reached reached end\n" in tmux.wait("outer>")
    assert answers(box) == [("once", "svc.test"), ("run", "svc.test"), ("no", "other.test"), ("always", "kept.test")]
    assert "other.test" not in lab.queries
    later = box.python(f"print(*[exchange(host, {server.port}, b'a') == 'a' for host in ('kept.test', 'svc.test')])")
    assert succeeded(later) == "True False\n"


@on_native_too
def test_with_no_terminal_the_launch_says_so_and_the_host_is_refused(box, server, job):
    result = box.bare(*job("print(reach())"))
    assert succeeded(result) == "refused\n" and "warning: --ask: the run has no terminal" in result.stderr
    assert answers(box) == [("unasked", "svc.test")] and not server.connections


def test_a_run_in_the_background_and_a_denied_host_get_no_question(box, server, job, tmux):
    tmux.enter(job("print(reach())"), "& wait; echo $? over")
    screen = tmux.wait("0 over")
    assert "--ask: the run is in the background" in screen and "refused\n" in screen
    tmux.enter(job("print(reach(), 'end')", "--policy", box.policy("network: {denylist: [svc.test]}")), "; echo $? too")
    assert "refused end" in tmux.wait("0 too") and not answers(box) and not server.connections


def test_a_full_screen_program_gets_its_screen_and_modes_back_and_no_key(box, job, tmux):
    script = r"""
keep_keys()
def paint(*_):
    os.write(1, b"\033[m\033[2J\033[H\033[31mtitle %d\033[4;7H\033[8m" % os.get_terminal_size().columns)
signal.signal(signal.SIGWINCH, paint)
os.write(1, b"\033[?1049h\033[>1u\033[?2004h\033[?1002h\033[?1006h\033[?25l\033[3;9r\033[?7l")
paint()
await_file("go")
os.write(1, b"\033P1$r")
result = start()
await_file("shown")
os.write(1, b"\033\\\033[Hforged" * 5)
open("result", "w").write(result())
await_file("end")"""
    state = (
        "alternate_on cursor_flag cursor_x cursor_y wrap_flag mouse_button_flag scroll_region_upper scroll_region_lower"
    )
    tmux.enter(job(script))
    tmux.wait("title 100")
    before = tmux.screen("-e"), tmux.show(*state.split())
    box.write("go", "")
    tmux.wait("asks to connect")
    box.write("shown", "")
    tmux.wait(PROMPT)
    assert "forged" not in tmux.screen() and "\x1b[8m" not in tmux.screen("-e") and tmux.show("mouse_any_flag") == ["0"]
    tmux.press("Down", "Enter")
    tmux.answer("r")
    wait_for(lambda: (tmux.screen("-e"), tmux.show(*state.split())) == before, pause=0.05)
    box.write("end", "")
    check_sound(tmux)
    assert (box.project / "result").read_text() == "reached" and keys(box) == ""


def test_a_pipelines_output_waits_and_none_is_lost(box, job, tmux):
    script = r"""
result, count = start(), 0
def flood():
    global count
    while not os.path.exists("answered"):
        count += os.write(1 + count // 13 % 2, b"\033[2J\033[Hforged")
        time.sleep(0.001)
thread = threading.Thread(target=flood)
thread.start()
outcome = result()
open("answered", "w"), thread.join()
print(" " * 200000 + outcome, count)"""
    tmux.enter(job(script), "2>&1 | tee out")
    question = tmux.wait(PROMPT)
    tmux.command("resize-window", "-x", 90, "-y", 20)
    assert "forged" not in question + tmux.answer("o")
    check_sound(tmux)
    out = (box.project / "out").read_text()
    assert out.split()[-2:] == ["reached", str(13 * out.count("forged"))]


@on_native_too
def test_a_relayed_pipe_behaves_as_a_pipe(box, tmux):
    def enter(script, rest):
        tmux.enter(box.command("sh", "-c", script, flags=["--ask"]), rest)

    enter("yes >/dev/stdout", "| head -1; echo status ${PIPESTATUS[0]}")
    tmux.wait("y\nstatus 141")
    enter("seq 15000; exec >&-; until test -e seen; do sleep 0.02; done", "| { wc -l; touch seen; }; echo status $?")
    tmux.wait("15000\nstatus 0")


@pytest.mark.parametrize("pipeline", ["", "| cat"], ids=["relayed", "piped"])
def test_ctrl_z_postpones_a_question_and_ctrl_c_refuses_it(box, server, job, tmux, pipeline):
    tmux.enter(job("print(reach())"), pipeline)
    tmux.wait("asks to connect")
    tmux.press("C-z")
    tmux.wait("Stopped")
    check_sound(tmux)
    tmux.press("clear; fg", "Enter")
    tmux.wait("asks to connect")
    tmux.press("C-c")
    check_sound(tmux)
    assert answers(box) == [("no", "svc.test")] and not server.connections


def test_aasm_allow_and_the_end_of_the_run_take_a_question_down(box, job, tmux):
    tmux.enter(job('print(reach()); start("other.test"); await_file("end"); print("last")'))
    tmux.wait("svc.test:")
    succeeded(box.bare(box.aasm, "allow", "svc.test"))
    tmux.wait("other.test:")
    box.write("end", "")
    assert "reached\nlast\n" in tmux.wait("outer>")
    check_sound(tmux)


GUESSES = "".join(f"\x1b[1;{n % 16 + 1}R" for n in range(40))


@on_native_too
def test_a_job_cannot_answer_through_a_slow_terminals_replies(box, server, job):
    """This terminal echoes the job's text, as some do for a title or DECRQSS, and has "a" as its answerback."""
    script = r"""
keep_keys()
os.write(1, b"\033[c\033[5n\033[6n\033[21t\033P$qa\r\033\\\005\005\033]2;")
os.system("echo a >/dev/tty; echo a >/proc/%d/fd/0" % os.getppid())
print(reach(), "end")"""
    provoked = ["\x1b[?1;2c\x1b[0n" + GUESSES + "\x1b]l\aa\r\x1b\\\x1bP0$ra\r\x1b\\", "a\r", "a\r"]
    with spawn(box, job(script)) as terminal:
        replies = await_question(terminal)
        for reply in provoked:
            terminal.send(reply)
            assert terminal.expect_exact([PROMPT, pexpect.TIMEOUT], timeout=1.1 * (reply != provoked[-1]) + 0.01) == 1
        terminal.send(replies)
        terminal.expect_exact(PROMPT)
        terminal.send("n\r")
        terminal.expect_exact("refused end")
        terminal.expect(pexpect.EOF)
    assert sorted(keys(box)) == sorted("".join(provoked)) and not server.connections


def test_typing_and_pastes_do_not_count_and_reach_the_program(box, server, job):
    """After an ENQ, keys count only once the replies have come, however late."""
    with spawn(box, job('keep_keys(); print("\\005\\033[?2004h\\033[>5u"); print(reach(), "end")')) as terminal:
        terminal.expect_exact("\x1b[>0u")
        terminal.send(await_question(terminal) + "a\r")
        for late in ["and so", "\x1b[200~a\r\x1b[201~"]:
            terminal.expect_exact(PROMPT)
            terminal.send(f"{late}r\r")
            terminal.expect_exact("keys still go")
        terminal.expect_exact(PROMPT)
        assert not server.connections
        terminal.send("ru\x7f\x7fo\r\n")
        terminal.expect(r"\x1b\[<u.*?\x1b\[\?2004h")
        terminal.expect_exact("reached end")
        terminal.expect(pexpect.EOF)
    assert keys(box) == "a\rand sor\r\x1b[200~a\r\x1b[201~r\r" and answers(box) == [("once", "svc.test")]


def test_a_terminal_that_replies_to_nothing_can_answer(box, job):
    with spawn(box, job('print(reach(), "end")')) as terminal:
        terminal.expect_exact(PROMPT)
        terminal.sendline("o")
        terminal.expect_exact("reached end")


def test_only_a_few_questions_wait(box, job):
    script = """
for n in range(20):
    threading.Thread(target=lambda n=n: open(f"{reach(f'h{n}.test')}-{n}", "w"), daemon=True).start()
await_file("end")"""
    with spawn(box, job(script)) as terminal:
        wait_for(lambda: len(list(box.project.glob("refused-*"))) == 12)
        box.write("end", "")
        terminal.expect_exact("8 questions were waiting")
