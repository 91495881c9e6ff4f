"""The docs, the man pages and the completions, against the programs."""

import json
import re

import pexpect
import pytest

from harness import REPOSITORY, succeeded

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("[SC]*.md")), *sorted(REPOSITORY.glob("docs/**/*.md"))]
COMMANDS = {
    "aasm": [
        "aasm run",
        "aasm explain",
        "aasm diff",
        "aasm apply",
        "aasm discard",
        "aasm undo",
        "aasm doctor",
        *(f"aasm {word}" for word in ("ps", "logs", "exec", "stop", "allow", "revoke", "publish", "policy learn")),
        *(f"aasm policy {word}" for word in ("show", "validate", "init")),
        *(f"aasm receipt {word}" for word in ("list", "inspect", "verify", "summary", "prune")),
    ],
    "aa-proxy": ["aa-proxy"],
    "aasm-oci": ["aasm-oci hook"],
}


def blocks(language):
    for page in PAGES:
        for text in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
            yield page.name, text


def options_of(box, command):
    return set(re.findall(r"^  (--[a-z-]+)", box.host(f"{box.prefix}/bin/{command} --help"), re.MULTILINE))


@pytest.mark.parametrize("page", COMMANDS)
def test_a_man_page_has_exactly_the_options_of_its_program(box, needs, page):
    needs("mandoc")
    source = box.write(f"{page}.1", (REPOSITORY / f"packaging/man/{page}.1").read_text())
    described = re.findall(r"^\.TP\n\.BI? (--[a-z-]+)", source.read_text().replace("\\-", "-"), re.MULTILINE)
    assert sorted(described) == sorted(set().union(*(options_of(box, command) for command in COMMANDS[page])))
    assert box.host(f"mandoc -Tlint -Werror {source}") == ""


def test_the_docs_name_every_option_of_a_run(box):
    text = (REPOSITORY / "docs/command-line.md").read_text()
    assert [option for option in options_of(box, "aasm run") if option not in text] == []


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            headings = [] if path.is_dir() else re.findall("^#+ (.*)", path.read_text(), re.MULTILINE)
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ], (page, anchor)


def test_every_policy_in_the_docs_is_valid(box):
    policies = [text for page, text in blocks("yaml") if page not in ("ci.md", "signing.md", "toolchains.md")]
    policies += [
        path.read_text() for path in REPOSITORY.glob("oci/**/*.yaml") if path.name in ("policy.yaml", "default.yaml")
    ]
    assert len(policies) > 5
    for text in policies:
        succeeded(box.bare(box.aasm, "policy", "validate", box.policy(text)))


def test_every_aasm_command_in_the_docs_runs(box, lab, no_cgroup):
    """The programs that they start are stand-ins. With no cgroup, a ceiling that needs one refuses."""
    for program in ("claude", "codex", "make", "git", "npm", "pip", "gh", "psql", "curl", "node"):
        box.write(box.outside / "bin" / program, "#!/bin/sh\n", 0o755)
    box.env |= {
        "PATH": f"{box.outside}/bin:{box.prefix}/bin:/usr/bin:/bin",
        "GITHUB_TOKEN": "dummy-token",
        "GH_TOKEN": "dummy-token",
        "SSH_AUTH_SOCK": str(box.outside / "agent"),
    }
    box.host("""python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).bind(sys.argv[1])' $SSH_AUTH_SOCK""")
    box.write(box.outside / "bin/gpgconf", "#!/bin/sh\necho $SSH_AUTH_SOCK\n", 0o755)
    runs = ("aasm ", "openssl genpkey ")
    lines = [
        line for _, text in blocks("sh") for line in text.replace("\\\n", "").splitlines() if line.startswith(runs)
    ]
    assert len(lines) >= 10
    for line in lines:
        result = box.bare("sh", "-c", line)
        assert result.returncode == 0 or "needs a cgroup" in result.stderr, (line, result.stderr)


def commands_of(box):
    """As `aasm --help` lists them, with the commands of receipt and policy."""

    def rows(*words):
        text = succeeded(box.bare(box.aasm, *words, "--help")).split("Usage:")[1].split("\n\n")[0]
        return [name for row in re.findall(r"^  ([a-z]+(?:, [a-z]+)?)", text, re.MULTILINE) for name in row.split(", ")]

    return rows() + [f"{name} {verb}" for name in ("receipt", "policy") for verb in rows(name)]


def test_the_help_the_man_page_and_the_manual_have_every_command(box):
    known = set(re.findall(r'{"([a-z]+)", command_', (REPOSITORY / "runner/cli/aasm.c").read_text()))
    commands = commands_of(box)
    assert {each.split()[0] for each in commands} == known and len(commands) == len(known) + 9
    man, manual = ((REPOSITORY / page).read_text() for page in ("packaging/man/aasm.1", "docs/command-line.md"))
    for command in set(commands) - {"receipt", "policy"}:
        assert f"\\fBaasm {command}" in man and f".TP\n.B {command}\n" in man and f"`aasm {command}" in manual, command


@pytest.fixture(params=["bash", "zsh"])
def complete(request, box, needs):
    """Types a line and a tab in a real shell, and returns the line's last word."""
    shell = request.param
    needs(shell)
    script = box.write("functions/_aasm", (REPOSITORY / f"packaging/completions/aasm.{shell}").read_text())
    load = f". {script}" if shell == "bash" else f"fpath=({script.parent} $fpath); autoload compinit; compinit -uD"
    command = [*box.as_user(), shell, "--norc" if shell == "bash" else "-f"]
    terminal = pexpect.spawn(
        command[0],
        command[1:],
        cwd=box.mkdir("empty"),
        env={**box.env, "PATH": f"{box.prefix}/bin:/usr/bin:/bin"},
        encoding="utf-8",
        timeout=30,
    )
    terminal.delaybeforesend = None
    terminal.sendline(f"{load}; last() {{ for word; do :; done; echo \"got\"\"<$word>\"; }}; echo load''ed")
    terminal.expect("loaded")

    def type_and_tab(typed):
        terminal.send(f"{typed}\t\x01last \r")
        terminal.expect(r"got<(.*?)>")
        return terminal.match[1]

    yield type_and_tab
    terminal.close(force=True)


def test_commands_options_and_values_are_completed(box, complete):
    box.write(box.home / ".aasm/profiles/team-rules.yaml", "")
    for command in commands_of(box):
        if len(command.split()[-1]) > 2:
            assert complete(f"aasm {command[:-1]}") == command.split()[-1]
    for typed, completed in [
        ("aasm apply --pro", "--protected"),
        ("aasm run --allow-ho", "--allow-host"),
        ("aasm-run --trace de", "denials"),
        ("aasm receipt prune --k", "--keep"),
        ("aasm run --profile wo", "workspace"),
        ("aasm run --profile te", "team-rules"),
        ("aasm run --isolation us", "userspace-kernel"),
        ("aasm run exec ", "--"),
        ("aasm run claude --allow-ho", "--allow-ho"),
        ("aasm run --profile claude --allow-ho", "--allow-host"),
        ("aa-proxy --kee", "--keep-state"),
        ("aasm-oci --aasm-st", "--aasm-state-dir="),
        ("aasm-oci hook po", "poststop"),
    ]:
        assert complete(typed) == completed
    assert "windsurf" not in complete("aasm run --profile=w")


def test_run_ids_are_completed(box, complete):
    box.host("git init -q")
    box.ok("true")
    ended = box.host(f"{box.aasm} receipt list --jq '.[0].run_id'").strip()
    box.start(*box.command("sh", "-c", "echo; exec sleep 60")).stdout.readline()
    running = json.loads(box.host(f"{box.aasm} ps --json"))[0]["run_id"]
    for command in "explain,diff --stat,apply,discard,undo,logs,receipt inspect,receipt verify,policy learn".split(","):
        assert complete(f"aasm {command} {ended[:6]}") == ended
    for command in ("stop", "exec", "allow --run", "revoke --run", "publish --run"):
        assert complete(f"aasm {command} ") == running


def test_commands_that_change_the_project_complete_only_its_runs(box, complete):
    box.host("git init -q")
    box.ok("true")
    box.ok("true", cwd=box.outside)
    other, own = box.host(f"{box.aasm} receipt list --jq '.[].run_id'").split()
    assert box.host(f"{box.aasm} receipt list --here --jq '.[].run_id'").split() == [own]
    assert complete("aasm undo ") == own and complete(f"aasm explain {other[:8]}") == other
