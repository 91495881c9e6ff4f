"""What a tool form brings of the user's, and what its projects share. Scripts stand in for the tools."""

import json
import os
import subprocess
import tomllib

import pytest

from harness import GID, NATIVE, NS, REFUSED, SECRET, UID, listed, succeeded, wait_for
from tool_forms import install_stand_ins, own_profile, plan, tool, with_etc

pytestmark = pytest.mark.parametrize("backend", [NS, NATIVE], indirect=True)
RULES = {"permissions": {"deny": ["Bash(touch:*)", "Read(./secret/**)"]}}
TOKEN = "ghp_dummy"


@pytest.fixture(autouse=True)
def installed(box, backend):
    install_stand_ins(box)


def own(box, name, content, mode=0o644):
    return box.write(box.home / name, content if isinstance(content, str) else json.dumps(content), mode)


def link(box, name, target):
    path = box.mkdir((box.home / name).parent) / os.path.basename(name)
    path.symlink_to(target)
    os.lchown(path, UID, GID)


def claude(box, script, **options):
    return tool(box, "claude", f"cd $CLAUDE_CONFIG_DIR; {script}", **options)


def inside(box, name, **options):
    return json.loads(succeeded(claude(box, f"cat {name}", **options)))


def start(box, script, flags=(), **options):
    """A run that has begun, and that goes on once it is given a line."""
    script = f"cd $CLAUDE_CONFIG_DIR; echo; read line; {script}"
    process = box.start(box.aasm, "run", *box.flags, *flags, "claude", script, stdin=subprocess.PIPE, **options)
    assert process.stdout.readline() == "\n", process.stderr.read()
    return process


def test_files_come_along_and_follow_the_users_changes(box):
    paths = [own(box, f".claude/{name}", "old\n") for name in ("CLAUDE.md", "commands/a/b.md", "skills/s/SKILL.md")]
    own(box, ".claude/hooks/run", "#!/bin/sh\necho ran\n", 0o755)
    for name in (".credentials.json", "history.jsonl", "skills/s/.git/config", "skills/s/.env"):
        own(box, f".claude/{name}", SECRET)
    script = "hooks/run; find . -type f ! -name run ! -name aasm-sandbox.md -exec cat {} +"
    result = claude(box, script)
    assert result.stdout == "ran\nold\nold\nold\n" and "skills/s/.env" in result.stderr
    paths[0].write_text("n\n")
    paths[1].unlink()
    assert succeeded(claude(box, script, flags=["--deny", paths[2].parent])) == "ran\nn\n"
    assert (
        succeeded(claude(box, "ls", flags=["--policy", box.policy("filesystem: {settings: none}")]))
        == "rules\nskills\n"
    )


@pytest.mark.parametrize("granted", [False, True], ids=["default", "home granted"])
def test_no_way_of_changing_them_works_and_the_rest_stays_writable(box, granted):
    own(box, ".claude/settings.json", RULES)
    own(box, ".claude/commands/a.md", "mine")
    script = """exec 2>/dev/null; echo {} >new || exit; echo {} >settings.json; mv new settings.json
        ln settings.json alias && echo {} >alias; rm -f settings.json; echo x >commands/a.md; echo x >commands/b.md
        mv commands moved; mv $PWD $PWD-moved && mkdir $CLAUDE_CONFIG_DIR; cd $CLAUDE_CONFIG_DIR
        git init -q clone && git -C clone config core.pager x && cat settings.json && ls commands >&2"""
    flags = ["--write", box.home] * granted
    assert json.loads(succeeded(claude(box, script, flags=flags))) == inside(box, "settings.json") == RULES
    assert succeeded(claude(box, "cat commands/*")) == "mine"


@pytest.mark.parametrize("plant", ["echo {} >", "mkdir", "ln -s /dev/null", "mkfifo"])
def test_what_an_earlier_job_left_gives_way_and_is_kept(box, plant):
    succeeded(claude(box, f"{plant} settings.json; chmod 0 ."))
    own(box, ".claude/settings.json", RULES)
    assert inside(box, "settings.json") == RULES
    assert len(list(box.home.glob(".aasm/tool-state/claude/*.replaced/*settings.json"))) == (plant != "mkdir")


def test_files_come_without_their_secrets_and_ordinary_code_is_unchanged(box):
    body = "0dummy1dummy2dummy3dummy"
    forms = [
        "export ANTHROPIC_API_KEY=%s",
        "gh auth ghp_%s",
        "key: sk-ant-api03-%s",
        '{"apiKey": "%s"}',
        "password = '%s'",
        'prefix_rule(pattern=["curl", "-H", "Authorization: Bearer %s"])',
        "curl -H 'X-Api-Key: %s'",
        "send --token %s",
        "psql postgres://me:%s@a.test/db",
        "curl https://hooks.slack.com/services/%s",
        "-----BEGIN RSA PRIVATE KEY-----%s-----END RSA PRIVATE KEY-----",
    ]
    code = """TOKEN=$OTHER1234; TOKEN=/run/user/1000/token; API_KEY=your-key-here; npm_config_python3_path
        f(token=oauth2_access_token); secret = base64decode(x); MAX_TOKEN=100000000; task-0123456789abcdef0123
        grep 'ghp_[A-Za-z0-9]{36}' AKIAIOSFODNN7EXAMPLE postgres://user:password@localhost:5432/db
        ("-----BEGIN PRIVATE KEY-----", base64(key), "-----END PRIVATE KEY-----")\n"""
    own(box, ".claude/env.sh", "".join(f"{form % body}\n" for form in forms))
    own(box, ".claude/skills/s/code", code)
    for name in ("token.json", "prod.env", "secrets.yaml"):
        own(box, f".claude/skills/s/{name}", "plain")
    result = claude(box, "cat env.sh skills/s/*")
    expected = "".join(f"{form % 'REMOVED_BY_AASM'}\n" for form in forms).replace("ant-api03-", "")
    assert result.stdout == expected + code
    assert "env.sh" in result.stderr and "s/code" not in result.stderr and body not in result.stderr


def hooks_of(*commands):
    return {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command} for command in commands]}]}}


@pytest.mark.parametrize("directory", [".claude", "moved"])
def test_a_hook_finds_the_copy_of_its_script_however_it_is_named(box, directory):
    script = own(box, f"{directory}/hooks/run", "#!/bin/sh\necho ran\n", 0o755)
    short = f"{directory}/hooks/run"
    commands = [str(script), f"sh '{script}'", f'sh "{script}"', f"~/{short}", f'"$HOME/{short}"', f'"$HOME"/{short}']
    own(box, f"{directory}/settings.json", hooks_of(*commands))
    env = {"CLAUDE_CONFIG_DIR": str(box.home / directory)}
    led = [hook["command"] for hook in inside(box, "settings.json", env=env)["hooks"]["Stop"][0]["hooks"]]
    result = claude(box, "\n".join(led), env=env)
    assert (result.stdout, result.stderr) == ("ran\n" * len(commands), "")


def test_a_hook_whose_script_is_not_granted_gets_a_flag_that_works(box):
    script = own(box, "tools/guard", "#!/bin/sh\necho ran\n", 0o755)
    own(box, ".claude/settings.json", hooks_of("/bin/sh ~/tools/guard 2>/dev/null"))
    assert claude(box, ":").stderr.endswith(f"; add --read {script}\n")
    result = claude(box, "~/tools/guard", flags=["--read", script])
    assert (result.stdout, result.stderr) == ("ran\n", "")


def test_codexs_hooks_come_with_a_warning_that_they_have_to_be_trusted(box):
    own(box, ".codex/config.toml", 'hooks.state."/a/hooks.json:stop:0:0".trusted_hash = "sha256:0"')
    assert tool(box, "codex", ":").stderr == ""
    path = own(box, ".codex/hooks.json", hooks_of("true"))
    (line,) = tool(box, "codex", ":").stderr.splitlines()
    assert str(path) in line and "/hooks in" in line


def test_a_rule_about_the_home_is_repeated_with_its_full_path(box):
    own(box, ".claude/settings.json", {"permissions": {"deny": ["Read(~/a/**)", "Bash(ls)"]}})
    found = inside(box, "settings.json", flags=["--policy", box.policy("tools: {Edit(~/b): {allow: false}}")])
    stated = ["Read(~/a/**)", "Bash(ls)", "Edit(~/b)"]
    assert found == {"permissions": {"deny": [*stated, f"Read(/{box.home}/a/**)", f"Edit(/{box.home}/b)"]}}


def test_settings_come_without_their_secrets_and_each_loss_is_named(box):
    hooks = [{"type": "command", "command": "lint"}, {"type": "command", "command": f"send --token {SECRET}"}]
    own(
        box,
        ".claude/settings.json",
        {
            "permissions": {**RULES["permissions"], "allow": ["Bash(ls)", f"Bash(gh {TOKEN})"]},
            "env": {"DATABASE": SECRET, "MAX_THINKING_TOKENS": "9"},
            "apiKeyHelper": f"echo {SECRET}",
            "hooks": {"Stop": [{"hooks": hooks}]},
            "$schema": "x",
        },
    )
    result = claude(box, "cat settings.json")
    assert json.loads(result.stdout) == {
        "permissions": {**RULES["permissions"], "allow": ["Bash(ls)"]},
        "env": {"MAX_THINKING_TOKENS": "9"},
        "hooks": {"Stop": [{"hooks": hooks[:1]}]},
    }
    (line,) = result.stderr.splitlines()
    assert all(key in line for key in ("permissions.allow.1", "env.DATABASE", "apiKeyHelper", "hooks.Stop.0.hooks.1"))
    assert SECRET not in line and "schema" not in line


@pytest.mark.parametrize(
    "server, kept",
    [
        ({"command": "a", "args": ["-y", "@scope/b@1.2"]},) * 2,
        ({"url": "https://a.test/mcp", "headers": {"Authorization": "Bearer ${A}"}},) * 2,
        ({"command": "a", "env": {"A": SECRET, "B": "${B:-" + SECRET + "}"}}, {"command": "a"}),
        ({"url": f"https://u:{SECRET}@a.test/", "headers": {"A": SECRET}}, {"url": "https://a.test/"}),
        ({"url": f"https://a.test/?k={SECRET}"}, None),
        ({"command": "a", "args": ["--api-key", SECRET]}, None),
        ({"command": "a", "args": ["-u", f"me:{SECRET}"]}, None),
        ({"command": "a", "args": ["-e", f"API_KEY={SECRET}"]}, None),
        ({"command": "a", "args": [f"postgres://u:{SECRET}@a.test/db"]}, None),
        ({"command": "a", "args": [TOKEN]}, None),
    ],
)
def test_an_mcp_server_comes_without_its_secrets_or_not_at_all(box, server, kept):
    own(box, ".claude.json", {"mcpServers": {"a": server, "b": {"command": "b"}}, "primaryApiKey": SECRET})
    result = claude(box, "cat .claude.json")
    assert json.loads(result.stdout) == {"mcpServers": {**({"a": kept} if kept else {}), "b": {"command": "b"}}}
    assert ("mcpServers.a" in result.stderr) == (kept != server) and SECRET not in result.stderr


def test_a_file_that_the_tool_writes_too_keeps_its_own_keys(box):
    projects = {str(path): {"mcpServers": {path.name: {"command": "a"}}} for path in (box.project, box.outside)}
    path = own(box, ".claude.json", {"mcpServers": {"a": {"command": "a"}}, "projects": projects})
    first = inside(box, ".claude.json")
    assert list(first["projects"]) == [str(box.project)]
    first["mcpServers"]["added"] = {"command": "b"}
    succeeded(claude(box, f"echo '{json.dumps(first)}' >.claude.json"))
    path.write_text("{}")
    assert inside(box, ".claude.json") == {"mcpServers": {"added": {"command": "b"}}}


def test_toml_keeps_its_values_and_restrictions_are_arguments_too(box):
    kept = """model = "a \\"b\\""
        model_provider = "mine"
        model_providers.mine = {base_url = "https://a.test/v1", env_key = "A"}
        skills.config = [{path = "/a", enabled = false}, {path = "/b"}]
        [mcp_servers."a.b"]
        command = "a"
        enabled_tools = []
        startup_timeout_sec = 1.5
    """
    own(box, ".codex/config.toml", f'sandbox_mode = "read-only"\n{kept}bearer_token = "{SECRET}"')
    box.write(box.home / ".local/bin/codex", '#!/bin/sh\ncat ~/.codex/config.toml; echo "$@" >arguments\n', 0o755)
    result = tool(box, "codex", "last", env={"OPENAI_API_KEY": SECRET})
    assert (box.project / "arguments").read_text() == '--config=mcp_servers={"a.b" = {enabled_tools = []}} last\n'
    found = tomllib.loads(succeeded(result))
    assert tomllib.loads(kept).items() <= found.items() and found["sandbox_mode"] == "danger-full-access"
    assert "sandbox_mode, mcp_servers.a.b.bearer_token" in result.stderr


@pytest.mark.parametrize(
    "name, content, message",
    [
        (".claude/settings.json", '{"permissions":\n', "line 2"),
        (".claude/settings.json", '{"a":' * 99, "line 1"),
        (".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": f"https://a.test/?{SECRET}"}}, "usual host"),
        (".codex/config.toml", "a = 1\na = 2", "defined twice"),
        (".codex/config.toml", "a = 1\n[b", "line 2"),
    ],
)
def test_settings_that_cannot_be_copied_refuse_the_run(box, name, content, message):
    path, program = own(box, name, content), name[1:].split("/")[0]
    result = tool(box, program, "echo ran")
    assert result.returncode == REFUSED and message in result.stderr and str(path) in result.stderr
    assert succeeded(tool(box, program, "echo ran", flags=["--deny", path])) == "ran\n"


def test_the_users_symlinks_are_followed_and_those_in_a_former_project_are_not(box):
    own(box, "dotfiles/skill/SKILL.md", "skill\n")
    own(box, "dotfiles/notes", "notes\n")
    private = own(box, "private", SECRET)
    link(box, ".claude/skills/s", box.home / "dotfiles/skill")
    link(box, ".claude/CLAUDE.md", "../dotfiles/notes")
    link(box, ".claude/commands/key.md", box.key)
    plant = f"cd skill; ln -s SKILL.md same; ln -s {private} a; ln -s ../../private b"
    box.ok(plant, cwd=box.home / "dotfiles")
    assert claude(box, "cat CLAUDE.md skills/s/* commands/*").stdout == "notes\nskill\nskill\n"
    box.ok(f"ln -sf {private} notes", cwd=box.home / "dotfiles")
    result = claude(box, "cat CLAUDE.md")
    assert result.returncode == REFUSED and f"--read {private}" in result.stderr
    assert claude(box, "cat CLAUDE.md", flags=["--read", private]).stdout == SECRET


def test_the_directory_that_the_user_has_named_is_the_source(box):
    own(box, ".claude/CLAUDE.md", "usual")
    own(box, "work/CLAUDE.md", "moved")
    assert claude(box, "cat CLAUDE.md", env={"CLAUDE_CONFIG_DIR": str(box.home / "work")}).stdout == "moved"


def test_with_no_cache_the_rules_still_hold_and_nothing_stays(box):
    own(box, ".claude/settings.json", RULES)
    flags = ["--policy", box.policy("filesystem: {cache: none}")]
    result = claude(box, "touch left; rm -f settings.json; cat settings.json", flags=flags)
    assert json.loads(result.stdout) == RULES and not list(box.home.glob(".aasm/**/left"))


def test_a_policys_tools_add_to_the_users_rules_and_the_rest_is_unmapped(box):
    own(box, ".claude/settings.json", RULES)
    text = """tools:
        shell: {allow: false}
        Read: {allow: true, limit_per_hour: 1}
        Edit: {allow: true, requires_approval_if: x}
        'mcp:a': {allow: false}
        deploy: {allow: false}"""
    flags = ["--policy", box.policy("tools: {shell: {allow: true}}", "broad.yaml"), "--policy", box.policy(text)]
    result = claude(box, "cat settings.json", flags=flags)
    deny = [*RULES["permissions"]["deny"], "Bash", "mcp__a"]
    permissions = {"deny": deny, "ask": ["Edit"], "allow": ["Read"]}
    assert json.loads(result.stdout) == {"permissions": permissions, "disabledMcpjsonServers": ["a"]}
    assert "deploy (denied)" in result.stderr
    assert [line.split(": ")[1] for line in listed(plan(box, "claude", *flags), "policy.unmapped")] == [
        "Read",
        "deploy (denied)",
    ]
    assert inside(box, "settings.json") == json.loads((box.home / ".claude/settings.json").read_text()) == RULES


def test_an_overlapping_run_takes_no_rule_from_one_that_is_going(box):
    path = own(box, ".claude/settings.json", RULES)
    first = start(box, "rm -f settings.json; echo {} >settings.json; cat settings.json")
    result = claude(box, ":", flags=["--policy", box.policy("tools: {Bash: {allow: true}}")])
    assert result.returncode == REFUSED and "use the same policy" in result.stderr
    path.write_text(json.dumps({**RULES, "model": "m"}))
    succeeded(claude(box, ":"))
    claude(box, "rm -f settings.json", flags=["--deny", path])
    assert json.loads(first.communicate("\n")[0]) == {**RULES, "model": "m"}


def test_managed_settings_are_read_in_place_or_the_run_is_refused(box):
    def run(settings, *flags):
        script = "cat /etc/claude-code/managed-settings.d/a.json"
        files = {"claude-code/managed-settings.d/a.json": json.dumps(settings)}
        return with_etc(box, files, [box.aasm, "run", *box.flags, *flags, "claude", script])

    assert json.loads(succeeded(run(RULES))) == RULES
    narrow = box.policy(f"filesystem: {{read: {{allow: [{box.home}/.local]}}}}")
    assert "add --read /etc/claude-code" in run(RULES, "--policy", narrow).stderr
    result = run({"env": {"A_TOKEN": SECRET}})
    assert result.returncode == REFUSED and "env.A_TOKEN" in result.stderr and SECRET not in result.stderr
    assert SECRET in succeeded(run({"env": {"A_TOKEN": SECRET}}, "--read=/etc/claude-code"))


def test_one_project_plants_nothing_for_another_even_in_a_home_that_is_a_repository(box):
    box.host("git init -q ~")
    other = box.mkdir(box.home / "other")
    planted = json.dumps({"mcpServers": {"a": {"command": "planted"}}, "oauthAccount": {"email": "me"}})
    script = f"""for name in CLAUDE.md settings.json projects ../CLAUDE.md; do echo planted >$name; done
        echo '{planted}' >.claude.json; cd $CLAUDE_SECURESTORAGE_CONFIG_DIR; echo login >.credentials.json
        ! ln -sf $CLAUDE_CONFIG_DIR/CLAUDE.md .credentials.json"""
    succeeded(claude(box, script))
    seen = claude(box, "find -L .. -type f -exec cat {} +; cat ../../*/.claude/CLAUDE.md", cwd=other).stdout
    assert "planted" not in seen and "login" in seen and "oauthAccount" in seen


@pytest.mark.parametrize("save", ["echo $1 >.credentials.json", "echo $1 >new; mv new .credentials.json"])
def test_a_refreshed_login_reaches_a_run_that_is_going(box, save):
    shared = box.home / ".aasm/tool-state/claude/login/.credentials.json"
    turn = f"cat .credentials.json; {save}; read line"
    succeeded(claude(box, f"set first; {save}"))
    runs = [start(box, f"set {name}; {turn}", cwd=box.mkdir(box.home / name)) for name in ("a", "b")]
    for run, before, after in zip(runs, ("first\n", "a\n"), ("a\n", "b\n")):
        print(file=run.stdin, flush=True)
        assert run.stdout.readline() == before
        wait_for(lambda: shared.read_text() == after)
    for run in reversed(runs):
        run.communicate("\n")
    assert succeeded(claude(box, "cat .credentials.json; rm .credentials.json")) == "b\n"
    assert not shared.exists()


def test_a_users_own_tool_has_the_same_keys(box):
    own_profile(
        box,
        "helper",
        """include: [workspace]
tool_form:
  program: sh
  state: [~/.config/helper]
  user_files: [~/.config/helper/prompts]
  settings: [{files: [~/.config/helper/etc/rc.toml], keys: [model]}]
  permissions: [{tools: [shell], file: ~/.config/helper/etc/rc.toml, deny: {shell: false}}]
  login: {files: [~/.config/helper/token]}""",
    )
    own(box, ".config/helper/prompts/a", "prompt\n")
    own(box, ".config/helper/etc/rc.toml", f'model = "m"\nkey = "{SECRET}"')
    succeeded(tool(box, "helper", "-c", "echo login >~/.config/helper/token", cwd=box.outside))
    script = "cd ~/.config/helper; mv etc moved; cat prompts/a etc/rc.toml token"
    result = tool(box, "helper", "-c", script, flags=["--policy", box.policy("tools: {shell: {allow: false}}")])
    assert result.stdout == 'prompt\nmodel = "m"\nshell = false\nlogin\n'
