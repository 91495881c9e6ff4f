"""The docs, the man pages and the completions, against the programs."""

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
        "aasm doctor",
        *(f"aasm {word}" for word in ("ps", "logs", "exec", "stop", "allow", "revoke", "publish", "policy learn")),
        "aasm policy show",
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


@pytest.mark.parametrize(
    "typed, completed",
    [
        ("aasm doc", "doctor"),
        ("aasm disc", "discard"),
        ("aasm apply --pro", "--protected"),
        ("aasm run --allow-ho", "--allow-host"),
        ("aasm-run --trace de", "denials"),
        ("aasm receipt prune --k", "--keep"),
        ("aasm run --profile wo", "workspace"),
    ],
)
@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completion(box, needs, shell, typed, completed):
    needs(shell)
    script = box.write("functions/_aasm", (REPOSITORY / f"packaging/completions/aasm.{shell}").read_text())
    load = f". {script}" if shell == "bash" else f"fpath=({script.parent} $fpath); autoload compinit; compinit -uD"
    command = [*box.as_user(), shell, "--norc" if shell == "bash" else "-f"]
    terminal = pexpect.spawn(
        command[0],
        command[1:],
        env={**box.env, "PATH": f"{box.prefix}/bin:/usr/bin:/bin"},
        encoding="utf-8",
        timeout=30,
    )
    terminal.sendline(f"{load}; echo load''ed")
    terminal.expect("loaded")
    terminal.send(f"{typed}\t\x01printf '<%s>' \r")
    terminal.expect_exact(f"<{completed}>")
    terminal.close(force=True)
