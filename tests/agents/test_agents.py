"""The makers' own agents, against mocks on the loopback of a network with no route out."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pexpect
import pytest

from api import Api
from harness import NATIVE, NS, SECRET, succeeded
from mocks import DONE, Anthropic, OpenAi

KEY = "sk-dummy-api-key-0123456789"
AGENTS = {
    "claude": (Anthropic, "api.anthropic.com", "ANTHROPIC_API_KEY", ["--allowedTools=Bash", "-p", "Go."]),
    "codex": (OpenAi, "api.openai.com", "OPENAI_API_KEY", ["exec", "Go."]),
}

pytestmark = pytest.mark.parametrize("backend", [NS, NATIVE], indirect=True)


@pytest.fixture(scope="session")
def agents():
    """A fresh install. Claude Code's script puts its program in place."""
    prefix = Path(tempfile.mkdtemp(prefix="aasm-agents-"))
    packages = os.environ.get("AGENT_PACKAGES", "@anthropic-ai/claude-code @openai/codex").split()
    subprocess.run(["npm", "install", "--global", "--ignore-scripts", "--prefix", prefix, *packages], check=True)
    script = prefix / "lib/node_modules/@anthropic-ai/claude-code/install.cjs"
    subprocess.run(["node", script], env={"HOME": str(prefix), "PATH": os.environ["PATH"]}, check=True)
    subprocess.run(["chmod", "-R", "a+rX", prefix], check=True)
    yield prefix
    shutil.rmtree(prefix)


def prepare(box, lab, agents, name):
    handler, host, variable, _ = AGENTS[name]
    api = Api(box, lab, handler, names=f"DNS:{host},DNS:platform.claude.com", address="127.0.0.1", port=443)
    api.results, api.commands = [], ["echo edited >>notes.txt; env", f"cat {box.key}"]
    box.env.update({"PATH": f"{agents}/bin:{box.env['PATH']}", variable: KEY})
    box.write("notes.txt", "first\n")
    box.host("git init -q")
    pins = [f"--add-host={pinned}:127.0.0.1" for pinned in (host, "platform.claude.com")[: 1 + (name == "claude")]]
    return api, [box.aasm, "run", *box.flags, *pins]


def check_edit_and_key(box, api):
    assert (box.project / "notes.txt").read_text() == "first\nedited\n"
    calls = [request for request in api.requests if request.method == "POST" and request.path.startswith("/v1")]
    assert calls and all(KEY in f"{call.headers['x-api-key']} {call.headers['Authorization']}" for call in calls)
    assert "AA_SESSION_ID" in api.results[0] and not any(KEY.encode() in request.body for request in api.requests)
    assert not any(KEY.encode() in path.read_bytes() for path in box.home.rglob("*") if path.is_file())


@pytest.mark.parametrize("granted", [False, True], ids=["confined", "control"])
@pytest.mark.parametrize("name", AGENTS)
def test_the_edit_lands_the_read_fails_and_only_the_api_gets_the_key(box, lab, backend, agents, name, granted):
    api, command = prepare(box, lab, agents, name)
    result = box.bare(*command, *(["--read", box.key] if granted else []), name, *AGENTS[name][3])
    print(box.bare(*command, name, "--version").stdout, result.stderr)
    assert DONE in succeeded(result)
    assert "aasm:" not in result.stderr
    check_edit_and_key(box, api)
    assert api.got(SECRET) == granted and (granted or "id_ed25519: " in api.results[1])
    assert not (box.home / f".{name}").exists()


def test_codex_on_a_terminal_uses_the_key_with_no_login(box, lab, backend, agents):
    api, command = prepare(box, lab, agents, "codex")
    argv = [*box.as_user(), *map(str, command), "codex", "Go."]
    with pexpect.spawn(argv[0], argv[1:], env=box.env, dimensions=(40, 120)) as terminal:
        while len(api.results) < 2:
            # It asks where the cursor is, and whether to trust the folder.
            seen = terminal.expect([r"\x1b\[6n", "continue", "done"], timeout=40)
            time.sleep(1)
            terminal.send("\r" if seen else "\x1b[1;1R")
    check_edit_and_key(box, api)


def test_codexs_own_sandbox_is_explained_if_it_is_asked_for(box, lab, backend, agents):
    _, command = prepare(box, lab, agents, "codex")
    box.bare(*command, "codex", "exec", "--sandbox", "workspace-write", "Go.")
    assert (box.project / "notes.txt").read_text() == "first\n"
    assert "namespace" in succeeded(box.bare(box.aasm, "explain"))
