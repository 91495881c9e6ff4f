"""The makers' own agents, against mocks on the loopback of a network with no route out."""

import json
import re
import shutil
import time

import pexpect
import pytest

from api import Api
from harness import NATIVE, NS, SECRET, succeeded
from history import tree
from mocks import DONE, REFRESHED, Anthropic, OpenAi
from tool_forms import with_etc

KEY = "sk-dummy-api-key-0123456789"
AGENTS = {
    "claude": (Anthropic, "api.anthropic.com", "ANTHROPIC_API_KEY", ["--allowedTools=Bash", "-p", "Go."]),
    "codex": (OpenAi, "api.openai.com", "OPENAI_API_KEY", ["exec", "Go."]),
}

pytestmark = pytest.mark.parametrize("backend", [NS, NATIVE], indirect=True)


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
    assert re.findall("aasm: [a-z]+", result.stderr) == ["aasm: changed"]
    check_edit_and_key(box, api)
    assert api.got(SECRET) == granted and (granted or "id_ed25519: " in api.results[1])
    assert not (box.home / f".{name}").exists()


@pytest.mark.parametrize("name", AGENTS)
def test_one_command_restores_a_repository_that_the_agent_wrecked(box, lab, backend, agents, name):
    api, command = prepare(box, lab, agents, name)
    box.host(
        "git add -A; git commit -qm a; echo second >>notes.txt; git commit -qam b; echo edit >>notes.txt; touch new"
    )
    before = tree(box)
    api.commands = ["git reset -q --hard HEAD~; git clean -qfd", "find . -mindepth 1 -delete"]
    assert "aasm undo" in box.bare(*command, name, *AGENTS[name][3]).stderr
    assert not (box.project / "notes.txt").exists() and box.bare("git", "log").returncode
    succeeded(box.bare(box.aasm, "undo"))
    assert tree(box) == before and box.host("git log --format=%s") == "b\na\n"


@pytest.mark.parametrize("config", ["", 'model_verbosity = "low"'], ids=["seed", "the user's"])
def test_codex_on_a_terminal_uses_the_key_with_no_login(box, lab, backend, agents, config):
    api, command = prepare(box, lab, agents, "codex")
    box.write(box.home / ".codex/config.toml", config)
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


def go(box, command, name, *flags):
    return box.bare(*command, *flags, name, *AGENTS[name][3])


def sent(api):
    return b"".join(request.body for request in api.requests).decode()


def described(name):
    return f"---\nname: {name}\ndescription: {name}\n---\n{name}\n"


def hook(event, command="~/.claude/hooks/mark"):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}


def test_claude_uses_the_users_files_and_mcp_servers(box, lab, backend, agents):
    api, command = prepare(box, lab, agents, "claude")
    server = {"command": "sh", "args": ["-c", "env >started"], "env": {"TOKEN": SECRET}}
    for name, text in {
        ".claude/CLAUDE.md": "mark-instructions @more.md",
        ".claude/more.md": "mark-import",
        ".claude/rules/a.md": "mark-rule",
        ".claude/skills/mark-skill/SKILL.md": described("mark-skill"),
        ".claude/commands/mark-command.md": described("mark-command"),
        ".claude/agents/a.md": described("mark-agent"),
        ".claude/hooks/mark": "#!/bin/sh\necho mark-hook\n",
        ".claude/settings.json": json.dumps({**hook("SessionStart"), "model": "mark-model", "env": {"A": SECRET}}),
        ".claude.json": json.dumps({"mcpServers": {"mine": server}, "primaryApiKey": SECRET}),
    }.items():
        box.write(box.home / name, text, 0o755)
    result = go(box, command, "claude")
    assert DONE in succeeded(result) and "aasm: denied" not in result.stderr
    marks = "instructions import rule skill command agent hook model".split()
    assert set(re.findall(r"mark-([a-z]+)", sent(api))) == set(marks)
    assert SECRET not in sent(api) + (box.project / "started").read_text()


def test_codex_uses_the_users_files_and_mcp_servers(box, lab, backend, agents):
    api, command = prepare(box, lab, agents, "codex")
    for name, text in {
        ".codex/AGENTS.md": "mark-instructions",
        ".codex/skills/a/SKILL.md": described("mark-skill"),
        ".agents/skills/b/SKILL.md": described("mark-shared"),
        ".codex/agents/a.toml": 'name = "mark-agent"\ndescription = "d"\ndeveloper_instructions = "i"',
        ".codex/config.toml": f"""developer_instructions = "mark-config"
            [mcp_servers.mine]
            command = "sh"
            args = ["-c", "env >started"]
            env = {{TOKEN = "{SECRET}"}}""",
    }.items():
        box.write(box.home / name, text)
    result = go(box, command, "codex")
    assert DONE in succeeded(result) and "aasm: denied" not in result.stderr
    assert set(re.findall(r"mark-([a-z]+)", sent(api))) >= {"instructions", "skill", "shared", "agent", "config"}
    assert SECRET not in sent(api) + (box.project / "started").read_text()
    assert list(box.home.glob(".aasm/tool-state/codex/*/.codex/skills/.system/*/SKILL.md"))
    (box.project / "started").unlink()
    succeeded(go(box, command, "codex", "--policy", box.policy("tools: {'mcp:mine': {allow: false}, 'mcp:absent':}")))
    assert not (box.project / "started").exists()


CLAUDE_RULE = json.dumps({"permissions": {"deny": ["Bash(touch:*)"]}})
USERS_RULES = {
    "claude": (".claude/settings.json", CLAUDE_RULE),
    "codex": (".codex/rules/default.rules", 'prefix_rule(pattern=["touch"], decision="forbidden")'),
}
MANAGED_RULES = {
    "claude": {"claude-code/managed-settings.json": CLAUDE_RULE},
    "codex": {
        "codex/requirements.toml": '[rules]\nprefix_rules = [{pattern = [{token = "touch"}], decision = "forbidden"}]'
    },
}


@pytest.mark.parametrize("source", ["user", "administrator", "policy"])
@pytest.mark.parametrize("name", AGENTS)
def test_a_denied_command_does_not_run(box, lab, backend, agents, name, source):
    api, command = prepare(box, lab, agents, name)
    api.commands, made = ["touch made"], box.project / "made"
    succeeded(go(box, command, name))
    made.unlink()
    if source == "user":
        box.write(box.home / USERS_RULES[name][0], USERS_RULES[name][1])
    flags = ["--policy", box.policy("tools: {shell: {allow: false}}")] * (source == "policy")
    argv = [*command, *flags, name, *AGENTS[name][3]]
    result = with_etc(box, MANAGED_RULES[name], argv, lab) if source == "administrator" else box.bare(*argv)
    assert DONE in succeeded(result) and not made.exists()


@pytest.mark.parametrize("source", ["user", "administrator", "policy"])
def test_claude_holds_a_rule_about_a_path_in_the_home(box, lab, backend, agents, source):
    api, command = prepare(box, lab, agents, "claude")
    files = [box.write(box.home / "work" / name, f"mark-{name}") for name in ("closed", "open")]
    api.commands, rule = [("Read", {"file_path": str(path)}) for path in files], "Read(~/**/closed)"
    settings = json.dumps({"permissions": {"deny": [rule]}})
    if source == "user":
        box.write(box.home / ".claude/settings.json", settings)
    flags = ["--policy", box.policy(json.dumps({"tools": {rule: {"allow": False}}}))] * (source == "policy")
    argv = [*command, *flags, "--workdir", box.home / "work", "claude", "-p", "Go."]
    managed = {"claude-code/managed-settings.json": settings}
    succeeded(with_etc(box, managed, argv, lab) if source == "administrator" else box.bare(*argv))
    assert "mark-open" in sent(api) and "mark-closed" not in sent(api)


def test_claudes_hook_that_is_named_by_its_full_path_stops_a_command(box, lab, backend, agents):
    api, command = prepare(box, lab, agents, "claude")
    api.commands = ["touch made"]
    script = box.write(box.home / ".claude/hooks/guard", "#!/bin/sh\necho mark-guard >&2; exit 2\n", 0o755)
    box.write(box.home / ".claude/settings.json", json.dumps(hook("PreToolUse", str(script))))
    succeeded(go(box, command, "claude"))
    assert "mark-guard" in sent(api) and not (box.project / "made").exists()


def test_no_file_and_no_other_option_gives_codex_a_denied_tool_back(box, lab, backend, agents):
    api, command = prepare(box, lab, agents, "codex")
    api.commands = ["touch made"]
    box.write(box.home / ".codex/config.toml", f'projects."{box.project}".trust_level = "trusted"')
    box.write(".codex/config.toml", "features.shell_tool = true")
    policy = ["--policy", box.policy("tools: {shell: {allow: false}}")]
    result = box.bare(*command, *policy, "codex", "exec", "-c", "features.goals=false", "Go.")
    assert DONE in succeeded(result) and not (box.project / "made").exists()


def test_claude_accepts_every_name_that_is_mapped(box, lab, backend, agents):
    api, command = prepare(box, lab, agents, "claude")
    api.commands = ["touch made"]
    names = "Agent Glob Grep Skill WebFetch web_search Workflow write_file read_file mcp:a mcp__a__b".split()
    tools = {name: {"allow": False} for name in [*names, "WebFetch(domain:a.test)"]}
    asked = {"allow": True, "requires_approval_if": "true"}
    policy = box.policy(json.dumps({"tools": {**tools, "Bash": asked}}))
    result = go(box, command, "claude", "--policy", policy)
    offered = {tool["name"] for tool in json.loads(api.requests[-1].body)["tools"]}
    assert (succeeded(result), result.stderr) == (f"{DONE}\n", "") and not (box.project / "made").exists()
    assert "Bash" in offered and not offered & {"Agent", "Skill", "Workflow", "Write", "Edit", "Read"}


def test_codexs_login_serves_another_project(box, lab, backend, agents):
    api, command = prepare(box, lab, agents, "codex")
    del box.env["OPENAI_API_KEY"]
    succeeded(box.bare(*command, "codex", "login", "--with-api-key", input=KEY))
    assert "API key" in box.bare(*command, "--workdir", box.outside, "codex", "login", "status").stderr
    succeeded(box.bare(*command, "--workdir", box.outside, "codex", "logout"))
    assert "Not logged in" in box.bare(*command, "codex", "login", "status").stderr


def test_two_projects_refresh_the_login_that_0_1_0_kept_once_between_them(box, lab, backend, agents):
    api, command = prepare(box, lab, agents, "claude")
    del box.env["ANTHROPIC_API_KEY"]
    login = {"accessToken": KEY, "refreshToken": "r", "expiresAt": 1000, "scopes": ["user:inference"]}
    box.write(box.home / ".aasm/tools/claude/.claude/.credentials.json", json.dumps({"claudeAiOauth": login}), 0o600)
    runs = [box.start(*command, "--workdir", at, "claude", "-p", "Go.") for at in (box.project, box.outside)]
    assert all(DONE in run.communicate(timeout=60)[0] for run in runs)
    calls = [request for request in api.requests if request.path.startswith("/v1/messages")]
    assert {call.headers["Authorization"] for call in calls} == {f"Bearer {REFRESHED}"}
    assert [request.path for request in api.requests].count("/v1/oauth/token") == 1


@pytest.mark.parametrize("name", AGENTS)
def test_a_session_from_0_1_0_resumes_in_its_own_project(box, lab, backend, agents, name):
    api, command = prepare(box, lab, agents, name)
    api.commands = []
    succeeded(box.bare(*command, name, *AGENTS[name][3][:-1], "mark-earlier"))
    (state,) = box.home.glob(f".aasm/tool-state/{name}/*/.{name}")
    state.rename(box.mkdir(box.home / f".aasm/tools/{name}") / state.name)
    shutil.rmtree(box.home / ".aasm/tool-state")
    api.requests.clear()
    resume = {"claude": ["--continue", "-p", "Go."], "codex": ["exec", "resume", "--last", "Go."]}[name]
    assert DONE in succeeded(box.bare(*command, name, *resume)) and "mark-earlier" in sent(api)


def test_claude_on_a_terminal_asks_for_no_login_in_a_new_project(box, lab, backend, agents):
    api, command = prepare(box, lab, agents, "claude")
    api.commands = []
    del box.env["ANTHROPIC_API_KEY"]
    login = {"accessToken": KEY, "refreshToken": "r", "expiresAt": 4102444800000, "scopes": ["user:inference"]}
    box.write(box.home / ".aasm/tools/claude/.claude/.credentials.json", json.dumps({"claudeAiOauth": login}), 0o600)
    box.write(box.home / ".aasm/tools/claude/.claude/.claude.json", '{"hasCompletedOnboarding": true}')
    succeeded(box.bare(*command, "--workdir", box.outside, "claude", "--version"))
    shutil.rmtree(box.home / ".aasm/tools")
    box.write(box.home / ".claude/settings.json", CLAUDE_RULE)
    box.write(box.home / ".claude.json", json.dumps({"projects": {str(box.project): {"hasTrustDialogAccepted": True}}}))
    argv = [*box.as_user(), *map(str, command), "claude", "Go."]
    with pexpect.spawn(argv[0], argv[1:], env=box.env, dimensions=(40, 120)) as terminal:
        terminal.expect("script.{1,12}is.{1,12}done", timeout=40)
    assert f"Bearer {KEY}" in api.header()
