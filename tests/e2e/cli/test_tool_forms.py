"""aasm run TOOL, with scripts instead of the tools. tests/agents runs the real ones."""

import json

import pytest

from api import Api
from harness import NATIVE, NS, REFUSED, SECRET, listed, succeeded
from tool_forms import SCRIPT, install_stand_ins, own_profile, plan, tool

pytestmark = pytest.mark.parametrize("backend", [NS, NATIVE], indirect=True)


@pytest.fixture(autouse=True)
def installed(box, backend):
    install_stand_ins(box)


@pytest.mark.parametrize("name", ["claude", "claude-code", "codex"])
def test_every_argument_after_the_name_is_the_tools(box, name):
    result = tool(box, name, 'printf "[%s]" "$@"; exit 7', "--help", "--profile", "x y", "--", "", "exec")
    assert (result.returncode, result.stdout, result.stderr) == (7, "[--help][--profile][x y][--][][exec]", "")


def test_the_install_directory_is_granted_and_nothing_beside_it(box):
    box.write(box.home / "store/private", SECRET)
    result = tool(box, "codex", f"cat {box.home}/store/node_modules/dependency/data {box.home}/store/private; >made")
    assert result.stdout == "dependency\n" and (box.project / "made").exists()


@pytest.mark.parametrize("name, variable", [("claude", "CLAUDE_CONFIG_DIR"), ("codex", "CODEX_HOME")])
def test_state_lasts_within_a_project_and_is_not_the_users_own(box, name, variable):
    real = box.write(box.home / f".{name}/settings", "real")
    box.host("git init -q")
    succeeded(tool(box, name, f"test ! -e ~/.{name}/settings && echo login >~/.{name}/settings"))
    assert succeeded(tool(box, name, f"cat ${variable}/settings", cwd=box.mkdir("below"))) == "login\n"
    assert succeeded(tool(box, name, f"test ! -e ${variable}/settings", cwd=box.outside)) == ""
    other = "codex" if name == "claude" else "claude"
    assert tool(box, other, f"cat ~/.{name}/settings").stdout == box.sh(f"cat ~/.{name}/settings").stdout == ""
    assert real.read_text() == "real"


def test_a_granted_home_still_keeps_the_users_settings(box):
    real = box.write(box.home / ".claude/settings", "real")
    script = "echo x >~/.claude/settings; echo x >~/beside; echo login >$CLAUDE_CONFIG_DIR/settings"
    succeeded(tool(box, "claude", script, flags=["--write", box.home]))
    assert real.read_text() == "real" and (box.home / "beside").exists()
    assert tool(box, "claude", "cat ~/.claude/settings").stdout == "login\n"


def test_a_seed_is_planted_once_and_through_no_link(box):
    assert 'sandbox_mode = "danger-full-access"' in succeeded(tool(box, "codex", "cat ~/.codex/config.toml"))
    succeeded(tool(box, "codex", "echo mine >~/.codex/config.toml"))
    assert succeeded(tool(box, "codex", "cat ~/.codex/config.toml")) == "mine\n"
    succeeded(tool(box, "codex", f"rm -r $CODEX_HOME; ln -s {box.outside} $CODEX_HOME"))
    result = tool(box, "codex", "cat ~/.codex/config.toml")
    assert "sandbox_mode" in result.stdout and not list(box.outside.iterdir())


def test_a_system_policy_that_limits_writing_decides_whether_state_lasts(box):
    command = [box.aasm, "run", *box.flags, "codex", "cat ~/.codex/mark; echo kept >~/.codex/mark || mkdir ~/.codex"]
    for cache, second in (("", ""), ("cache: workspace, ", "kept\n")):
        policy = f"filesystem: {{{cache}write: {{allow: [{box.home}]}}}}"
        box.with_system_policy(policy, command)
        result = box.with_system_policy(policy, command)
        assert result.stdout == second and ("does not persist" in result.stderr) == (not cache)


def test_the_key_is_brokered_if_there_is_one(box, lab):
    api = Api(box, lab, names="DNS:api.anthropic.com", address="127.0.0.1", port=443)
    script = 'echo "$ANTHROPIC_API_KEY"; curl -kfsS -H "x-api-key: $ANTHROPIC_API_KEY" https://api.anthropic.com'
    flags = ["--add-host", "api.anthropic.com:127.0.0.1"]
    assert succeeded(tool(box, "claude", script, flags=flags, env={"ANTHROPIC_API_KEY": SECRET})).startswith("aasm-")
    assert succeeded(tool(box, "claude", script, flags=flags)) == "\nserved\n"
    assert api.header("x-api-key") == [SECRET, None]


def test_the_profile_fills_only_what_the_policy_leaves_unstated(box):
    def egress(*flags):
        report = plan(box, "claude", *flags, env={"ANTHROPIC_API_KEY": SECRET})
        hosts = report["domain.network_egress.requested_detail"]
        return "api.anthropic.com" in hosts, "a.test" in hosts, listed(report, "credential.brokered")

    own = box.policy("network: {allowlist: [a.test]}")
    assert egress("--policy", box.policy("resources: {max_open_files: 99}", "other.yaml"))[0]
    assert egress("--allow-host=a.test") == (True, True, ["ANTHROPIC_API_KEY"])
    assert egress("--policy", own) == (False, True, [])
    assert egress("--policy", own, "--allow-host=api.anthropic.com") == (True, True, ["ANTHROPIC_API_KEY"])
    name = "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"
    assert tool(box, "claude", f"echo [${name}]", flags=[f"--env={name}="]).stdout == "[]\n"


def test_a_leading_double_dash_is_the_tools_too(box):
    own_profile(box, "say", "include: [workspace]\ntool_form: {program: echo}")
    assert tool(box, "say", "--", "-x").stdout == "-- -x\n"


def test_a_gateways_key_never_goes_to_the_usual_host_unasked(box):
    env = {"ANTHROPIC_BASE_URL": "https://gateway.test", "ANTHROPIC_AUTH_TOKEN": SECRET}
    result = tool(box, "claude", "echo started", env=env)
    assert (result.returncode, result.stdout) == (REFUSED, "") and "--env ANTHROPIC_BASE_URL" in result.stderr
    flags = ["--env=ANTHROPIC_BASE_URL", "--credential=ANTHROPIC_AUTH_TOKEN@gateway.test"]
    assert succeeded(tool(box, "claude", "echo $ANTHROPIC_BASE_URL", flags=flags, env=env)) == "https://gateway.test\n"


def test_a_key_that_a_policy_leaves_unbrokered_stays_out_unless_it_is_named(box):
    policy = ["--policy", box.policy("credentials: {brokered: []}")]
    token = box.write(box.outside / "token", SECRET)
    env = {"ANTHROPIC_API_KEY": SECRET, "ANTHROPIC_AUTH_TOKEN_FILE": str(token)}
    flags = [*policy, "--env=ANTHROPIC_*", "--read", box.outside]
    assert SECRET not in succeeded(tool(box, "claude", f"cat {token}; env", flags=flags, env=env))
    assert SECRET in tool(box, "claude", "env", flags=[*policy, "--env=ANTHROPIC_API_KEY"], env=env).stdout


def test_a_key_that_cannot_be_bound_is_named_and_brings_no_arguments(box):
    own_profile(
        box, "say", "include: [codex]\ntool_form: {program: echo, arguments_with_secret: {OPENAI_API_KEY: [a]}}"
    )
    env, elsewhere = {"OPENAI_API_KEY": SECRET}, ["--policy", box.policy("network: {allowlist: [a.test]}")]
    result = tool(box, "say", "b", flags=elsewhere, env=env)
    assert result.stdout == "b\n" and "warning: OPENAI_API_KEY@api.openai.com:443 is not brokered" in result.stderr
    assert tool(box, "say", "b", env=env).stdout == "a b\n"


def test_a_system_policy_that_permits_a_secret_does_not_demand_it(box):
    policy = "credentials: {brokered: [{env: ABSENT, hosts: [a.test]}]}"
    assert succeeded(box.with_system_policy(policy, box.command("echo", "ran"))) == "ran\n"
    asked = box.command("echo", "ran", flags=["--credential=ABSENT@a.test"])
    assert "ABSENT is not set" in box.with_system_policy(policy, asked).stderr


def test_a_system_policy_bounds_the_profile_and_adds_nothing_to_it(box):
    command = [box.aasm, "run", *box.flags, "--dry-run", "--json", "claude"]
    result = box.with_system_policy("network: {allowlist: ['*.anthropic.com', a.test]}", command)
    assert json.loads(succeeded(result))["domain"]["network_egress"]["requested_detail"].endswith(
        "selectors[1]: permit-only:api.anthropic.com:443"
    )


def test_a_missing_tool_is_named_with_the_cure(box):
    box.write("claude", SCRIPT, 0o755)
    result = tool(box, "claude", env={"PATH": ".:/usr/bin"})
    assert result.returncode == 127 and "claude is not on PATH; install it with: npm install -g" in result.stderr
    assert "or name it in WINDSURF_BIN" in tool(box, "windsurf").stderr
    result = tool(box, "make", "test")
    assert result.returncode == 2 and "aasm run [OPTIONS] exec -- PROGRAM" in result.stderr
    assert "has no tool_form" in tool(box, "npm").stderr


def test_an_untested_profile_says_so(box):
    program = box.write(box.outside / "editor", SCRIPT, 0o755)
    result = tool(box, "windsurf", "echo x >~/.codeium/login", env={"WINDSURF_BIN": str(program)})
    assert result.returncode == 0 and "untested" in result.stderr
    assert tool(box, "windsurf", "cat ~/.codeium/login", env={"WINDSURF_BIN": str(program)}).stdout == "x\n"


def test_a_user_adds_a_tool_by_writing_a_profile(box):
    box.write(box.home / "apps/helper", SCRIPT, 0o755)
    profile = own_profile(
        box,
        "helper",
        """include: [workspace]
tool_form:
  program: ~/apps/helper
  arguments: ['echo "$@" $HELPER_KEY; cat ~/.config/helper/*; echo second >~/.config/helper/rc', z, a]
  state: [~/.config/helper]
  seed: {~/.config/helper/rc: "first\\n"}
filesystem: {read: {allow: ["${TOOL}"]}}
credentials: {brokered: [{env: HELPER_KEY, hosts: [svc.test]}]}""",
    )
    succeeded(box.bare(box.aasm, "policy", "validate", profile))
    for state in ("first", "second"):
        words = succeeded(tool(box, "helper", "b", env={"HELPER_KEY": SECRET})).split()
        assert words[:3] == ["z", "a", "b"] and words[3].startswith("aasm-") and words[4:] == [state]
    assert tool(box, "helper").returncode == REFUSED


def test_a_users_profile_extends_a_built_in_one_and_never_replaces_it(box):
    own_profile(box, "claude", "network: {allowlist: ['*']}")
    own_profile(box, "work", "include: [claude]\nenvironment: {set: {TEAM: blue}}")
    succeeded(tool(box, "claude", "echo login >~/.claude/mark"))
    assert succeeded(tool(box, "work", "echo $TEAM; cat ~/.claude/mark")) == "blue\nlogin\n"
    assert "permit-only:*" not in plan(box, "claude")["domain.network_egress.requested_detail"]
    assert 'unknown profile "work"' in box.with_system_policy("include: [work]", box.command("true")).stderr


@pytest.mark.parametrize(
    "text, message",
    [
        ("tool_form: {state: [~/.x]}", '"program" is missing'),
        ("tool_form: {program: a/b}", "give a name on PATH"),
        ("tool_form: {program: sh, state: [/etc]}", "beneath the home"),
        ("tool_form: {program: sh, state: [~/../x]}", "beneath the home"),
        ("tool_form: {program: sh, state: [~/a, ~/a/b]}", "lies in another"),
        ("tool_form: {program: sh, state: [[]]}", "expected a single value"),
        ("tool_form: {program: sh, state_env: X}", "list one"),
        ("tool_form: {program: sh, seed: {~/a/b: c}}", "a seed lies directly in"),
        ("tool_form: {program: sh, argumnets: []}", 'did you mean "arguments"'),
        ("tool_form: {program: sh, user_files: [~/a/b]}", "lies in no directory"),
        ("tool_form: {program: sh, state: [~/a], settings: [{files: [~/a/b.ini]}]}", "a .json or a .toml"),
        ("tool_form: {program: sh, permissions: [{tools: [a]}]}", '"file" is missing'),
        ("tool_form: {program: sh, managed: {paths: [etc]}}", "starts with /"),
        ("include: [bad]", "includes itself"),
    ],
)
def test_a_faulty_profile_is_named_by_line(box, text, message):
    own_profile(box, "bad", text)
    result = tool(box, "bad")
    assert result.returncode == REFUSED and "bad.yaml:1:" in result.stderr and message in result.stderr


def test_an_inner_sandbox_that_cannot_nest_is_explained(box, needs):
    needs("bwrap")
    result = tool(box, "claude", "bwrap --unshare-all --ro-bind / / true")
    assert result.returncode and "sandbox" in result.stderr and "namespace" in result.stderr


def test_the_starting_policy_takes_nothing_from_a_tool_and_adds_hosts_to_its_own(box):
    path = box.home / ".aasm/policy.yaml"
    succeeded(box.bare(box.aasm, "policy", "init", path))
    path.write_text(path.read_text().replace("allowlist: []", "allowlist: [a.test]"))
    env = {"ANTHROPIC_API_KEY": SECRET, "ANTHROPIC_MODEL": "m"}
    result = tool(box, "claude", "echo $ANTHROPIC_MODEL $ANTHROPIC_API_KEY", env=env)
    assert succeeded(result).startswith("m aasm-") and not result.stderr
    hosts = plan(box, "claude")["domain.network_egress.requested_detail"]
    assert "api.anthropic.com" in hosts and "a.test" in hosts
    assert "anthropic" not in box.plan(profile=False)["domain.network_egress.requested_detail"]


def test_a_system_policy_that_includes_the_tool_takes_no_profile_of_the_users(box):
    own_profile(box, "mine", "include: [claude]\nnetwork: {allowlist: [a.test]}")
    starter = succeeded(box.bare(box.aasm, "policy", "init"))
    for name, host, allowed in (("claude", "api.anthropic.com", True), ("mine", "a.test", False)):
        result = box.with_system_policy(starter, [box.aasm, "run", *box.flags, "--dry-run", "--output=kv", name])
        assert (f"permit-only:{host}" in succeeded(result)) == allowed


def test_another_clouds_endpoint_is_not_dropped(box):
    assert "--env CLAUDE_CODE_USE_FOUNDRY" in tool(box, "claude", ":", env={"CLAUDE_CODE_USE_FOUNDRY": "1"}).stderr


def test_a_file_left_beside_the_login_reaches_no_later_run(box):
    enter = "cd $CLAUDE_SECURESTORAGE_CONFIG_DIR"
    succeeded(tool(box, "claude", f"{enter}; echo {{}} >.credentials.json; mkdir d; echo x | tee note .note d/note"))
    assert succeeded(tool(box, "claude", f"{enter}; ls -A", cwd=box.outside)) == ".credentials.json\n"
