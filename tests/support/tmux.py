"""A real terminal emulator, whose screen a test can read."""

import re
import shlex

from harness import processes_with, succeeded, wait_for
from records import logged

PROMPT = "Type a letter, then Enter:"


class Tmux:
    """A server of the test's own, with an interactive shell."""

    def __init__(self, box, columns=100, rows=30):
        self.box, self.socket = box, box.base / "tmux"
        # It would save its history while the home is being removed.
        shell = ["env", "HISTFILE=", "PS1=outer> ", "bash", "--norc", "--noediting", "-i"]
        self.command(
            "-f", box.write(box.base / "tmux.conf", "set -g status off\n"), "new", "-dx", columns, "-y", rows, *shell
        )
        self.wait("outer>")

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            print(self.screen())
        self.command("kill-server")
        wait_for(lambda: not processes_with(str(self.box.aasm)), pause=0.05)

    def command(self, *arguments):
        return succeeded(self.box.bare("tmux", "-S", self.socket, *arguments))

    def screen(self, *options):
        return self.command("capture-pane", "-pJ", *options)

    def show(self, *variables):
        return self.command("display", "-p", " ".join(f"#{{{name}}}" for name in variables)).split()

    def wait(self, pattern, seconds=20):
        """Returns the screen that matched."""
        found = []
        wait_for(lambda: found.append(self.screen()) or re.search(pattern, found[-1]), seconds, pause=0.05)
        return found[-1]

    def press(self, *keys):
        self.command("send-keys", *keys)

    def enter(self, argv, rest=""):
        self.press(f"clear; {shlex.join(map(str, argv))} {rest}", "Enter")

    def answer(self, letter):
        """Returns the question, once it has gone."""
        question, before = self.wait(rf"{PROMPT} *\n"), len(logged(self.box, type="answer"))
        self.press(letter, "Enter")
        # The next question may be up before we look.
        wait_for(lambda: len(logged(self.box, type="answer")) > before, pause=0.05)
        wait_for(lambda: not re.search(rf"{PROMPT} \w", self.screen()), pause=0.05)
        return question
