"""The makers' own agents in tmux: a host is refused, the user allows it, and they go on."""

import json
import re

import pytest

from harness import NATIVE, NS, succeeded, wait_for
from lab import web
from mocks import DONE
from test_agents import AGENTS, KEY, go, prepare, sent
from tmux import PROMPT, Tmux

pytestmark = pytest.mark.parametrize("backend", [NS, NATIVE], indirect=True)
TOLD = "You are running inside aasm"


def arguments(box, name, screen):
    if name == "codex":
        box.write(box.home / ".codex/config.toml", f'projects."{box.project}".trust_level = "trusted"')
        return ["codex", *["--no-alt-screen"] * (screen == "inline"), "Go."]
    del box.env["ANTHROPIC_API_KEY"]
    login = {"accessToken": KEY, "refreshToken": "r", "expiresAt": 4102444800000, "scopes": ["user:inference"]}
    box.write(box.home / ".aasm/tools/claude/.claude/.credentials.json", json.dumps({"claudeAiOauth": login}), 0o600)
    box.write(box.home / ".aasm/tools/claude/.claude/.claude.json", '{"hasCompletedOnboarding": true}')
    box.write(box.home / ".claude.json", json.dumps({"projects": {str(box.project): {"hasTrustDialogAccepted": True}}}))
    box.write(box.home / ".claude/settings.json", '{"skipDangerousModePermissionPrompt": true}')
    return [f"--env=CLAUDE_CODE_NO_FLICKER={int(screen == 'full')}", "claude", "--dangerously-skip-permissions", "Go."]


def after(name, command):
    return f"timeout 25 sh -c 'until test -e {name}; do sleep 0.1; done'; {command}"


@pytest.mark.parametrize("name", AGENTS)
def test_the_notice_names_the_command_and_the_agent_goes_on_after_it(box, lab, backend, agents, name):
    api, command = prepare(box, lab, agents, name)
    server = lab.serve(web)
    fetch = f"curl -sS svc.test:{server.port}"
    api.commands = [fetch, 'sleep 0.5; cat "$AASM_NOTICE"', after("allowed", fetch)]
    argv = [*command, *arguments(box, name, "full")]
    with Tmux(box) as tmux:
        tmux.enter(argv)
        wait_for(lambda: len(api.results) == 2, 60)
        assert TOLD in sent(api) and not server.connections
        succeeded(box.bare(box.aasm, *re.search(r"aasm (allow --run \w+ svc.test[:\d]*)", api.results[1])[1].split()))
        box.write("allowed", "")
        tmux.wait(DONE, 40)
    assert str(server.port) in api.results[2] and server.connections == 1


@pytest.mark.parametrize("screen", ["inline", "full"])
@pytest.mark.parametrize("name", AGENTS)
def test_the_user_answers_over_the_agents_screen_which_comes_back(box, lab, backend, agents, name, screen):
    api, command = prepare(box, lab, agents, name)
    server = lab.serve(web)
    api.commands = [f"curl -sS other.test:{server.port}"]
    argv = [*command, "--ask", *arguments(box, name, screen)]
    with Tmux(box) as tmux:
        tmux.enter(argv)
        # Codex looks for announcements.
        while "raw.githubusercontent.com" in tmux.wait(PROMPT, 60):
            tmux.answer("n")
        assert f"other.test:{server.port}" in tmux.answer("o")
        while DONE not in tmux.wait(f"{DONE}|{PROMPT}", 40):
            tmux.answer("n")
        tmux.press("draft")
        tmux.wait("draft")
        assert str(server.port) in api.results[0]
        wait_for(lambda: re.search(r"[>›❯]\sGo\.", tmux.screen()), pause=0.1)
        assert tmux.show("alternate_on") == [str(int(screen == "full"))] and "asks to" not in tmux.screen()
        assert re.search(r"[>›❯]\sdraft\s*\n", tmux.screen())


@pytest.mark.parametrize("name", AGENTS)
def test_a_session_that_began_untold_is_told_when_it_resumes(box, lab, backend, agents, name):
    api, command = prepare(box, lab, agents, name)
    api.commands = []
    succeeded(box.bare(*command, name, *AGENTS[name][3][:-1], "mark-earlier"))
    for path in box.home.glob(f".aasm/tool-state/{name}/*/.{name}/**/*.jsonl"):
        path.write_text(path.read_text().replace(TOLD, "Nothing"))
    api.requests.clear()
    resume = {"claude": ["--continue", "-p", "Go."], "codex": ["exec", "resume", "--last", "Go."]}[name]
    assert DONE in succeeded(box.bare(*command, name, *resume)) and "mark-earlier" in sent(api) and TOLD in sent(api)


@pytest.mark.parametrize("name", AGENTS)
def test_the_users_instructions_arrive_beside_ours(box, lab, backend, agents, name):
    api, command = prepare(box, lab, agents, name)
    api.commands = []
    for path in (".claude/rules/a.md", ".codex/AGENTS.override.md"):
        box.write(box.home / path, "mark-mine")
    succeeded(go(box, command, name))
    assert "mark-mine" in sent(api) and TOLD in sent(api)
