"""What a tool is told: its instructions, and the file with its grants and refusals."""

import re
import subprocess

import pytest

from harness import SECRET, on_native_too, succeeded, wait_for
from leases import EGRESS, lapsing, lease, leased
from live import Job
from tool_forms import install_stand_ins, tool


@pytest.fixture(autouse=True)
def stand_ins(box):
    install_stand_ins(box)


class Tool(Job):
    def __init__(self, box, *flags, name="claude"):
        command = [box.aasm, "run", *box.flags, *flags, name, "exec sh"]
        self.box, self.process = box, box.start(*command, stdin=subprocess.PIPE)
        self.id = self.run("echo $AA_SESSION_ID").strip()

    def told(self, pattern):
        read = []
        wait_for(lambda: read.append(self.run("cat $AASM_NOTICE")) or re.search(pattern, read[-1]), pause=0.05)
        return read[-1]


@on_native_too
def test_the_command_for_a_host_works_and_the_notice_follows_each_change(box, lab):
    port = lab.serve().port
    job = Tool(box, "--policy", box.policy("include: ['${TOOL}']\nnetwork: {denylist: [other.test]}"))
    job.run(f"for host in other svc; do curl -s $host.test:{port}; done")
    text = job.told("svc.test")
    assert re.search(r"other.test\S*\n  The policy forbids it", text) and "\n  api.anthropic.com:443\n" in text
    command = re.search(f"aasm (allow --run {job.id[:8]} svc.test.*)", text)[1].split()
    for end in ([*command, "--for", "1s"], ["revoke", "svc.test"]):
        succeeded(box.bare(box.aasm, *command))
        assert "\n  svc.test" in job.told("It is allowed now")
        succeeded(box.bare(box.aasm, *end))
        assert "\n  svc.test" not in job.told("aasm allow --run")
    assert job.end() == 0 and not list((box.home / ".aasm/notices").iterdir())


@lapsing
def test_the_notice_lists_no_host_once_the_lease_has_lapsed(box, term, lab):
    leases = lease(EGRESS, ttl=term(1)), lease("credential")
    job = Tool(box, *leased(box, *leases, include=["workspace", "${TOOL}"]), "--host-port=1")
    assert "Ports of the host" in job.run("cat $AASM_NOTICE")
    term.ready()
    assert not re.search("anthropic|Ports of the host", job.told("No host can be reached"))


@on_native_too
def test_a_run_with_no_proxy_is_told_too(box, lab):
    job = Tool(box, "--policy", box.policy("network: {allowlist: []}\ncredentials: {brokered: []}"))
    job.run("curl -s svc.test")
    assert "No host can be reached" in job.told(f"aasm allow --run {job.id[:8]} svc.test")


@on_native_too
@pytest.mark.parametrize("grant", [None, "--read", "--write"])
def test_the_job_can_read_the_notice_and_cannot_change_it(box, grant):
    script = """N=$AASM_NOTICE; head -1 $N; exec 2>/dev/null
        for try in "echo >>$N" "chmod 666 $N" "touch $N" "rm -f $N" "mv $N $N.a" "touch $N.a" "ln $N a" \\
            "chmod 500 ${N%/*}" "mv ${N%/*} b" "touch control"; do sh -c "$try" && echo "$try"; done"""
    lines = succeeded(tool(box, "claude", script, flags=[grant, box.home] if grant else [])).splitlines()
    assert lines[0].startswith("This is run") and lines[1:] == ["touch control"]


@on_native_too
def test_a_paths_flag_works_and_what_is_forbidden_gets_none(box):
    data, denied = box.write(box.home / "data/a b", "text"), box.write(box.home / "data/denied", "")
    job = Tool(box, "--deny", denied)
    job.run(f"cat '{data}' {denied} {box.key}; unshare -U true")
    text = job.told("id_ed25519")
    assert f"{denied}\n  The policy forbids it" in text and f"{box.key}\n  Credential stores" in text
    assert "unshare\n  Nothing lifts" in text and f"again with: --read '{data}'\n" in text
    assert succeeded(tool(box, "claude", f"cat '{data}'", flags=["--read", data])) == "text"


def test_the_notice_is_the_same_whether_or_not_hidden_paths_exist(box):
    paths = [
        box.outside / "a",
        box.outside / "link",
        box.home / ".aws/config",
        box.home / "denied",
        box.outside / "target",
    ]

    def notice():
        job = Tool(box, "--deny", paths[3])
        job.run("; ".join(f"cat {path}; : >>{path}/x" for path in paths).replace(": >>", "true >>") + "; cat /last")
        text = job.told("/last").replace(job.id[:8], "")
        return job.end(), text

    absent = notice()
    for path in (paths[0], paths[2], paths[4]):
        box.write(path, "")
    paths[1].symlink_to(box.key)
    paths[3].symlink_to(paths[4])
    assert notice() == absent and all(f"read {path}\n" in absent[1] for path in paths)


def test_the_notice_is_bounded_and_holds_only_text_and_no_secret(box, lab):
    box.env["ANTHROPIC_API_KEY"] = SECRET
    job = Tool(box)
    odd = """/srv/ghp_0123456789abcdefABCDEF "$(printf '/a\\033[2J\\nb')" """
    job.run(f"curl -s svc.test; cat $(seq -f /srv/%0200g 500) {odd}")
    text = job.told(r"/a\\x1b")
    assert len(text) < 16000 and "svc.test" in text and not re.search(f"ghp_|{SECRET}|\x1b|--read '/a", text)


def test_what_a_killed_run_leaves_is_removed_and_exec_has_no_notice(box):
    assert succeeded(box.sh("echo $AASM_NOTICE")) == "\n" and not (box.home / ".aasm/notices").exists()
    killed, going = Tool(box), Tool(box)
    killed.process.kill()
    killed.process.communicate()
    succeeded(tool(box, "claude", "true"))
    assert [path.name for path in (box.home / ".aasm/notices").iterdir()] == [going.id]


@on_native_too
@pytest.mark.parametrize(
    "name, users, read",
    [
        ("claude", ".claude/rules/mine.md", ".claude/rules/*"),
        ("codex", ".codex/AGENTS.md", ".codex/AGENTS.md"),
        ("codex", ".codex/AGENTS.override.md", ".codex/AGENTS.override.md"),
    ],
)
def test_the_instructions_join_the_users_own_as_those_come_and_go(box, name, users, read):
    def instructions(pattern):
        result = tool(box, name, f"cat ~/{pattern}")
        assert not result.stderr and succeeded(result).count("$AASM_NOTICE") == 1
        return result.stdout

    usual = read.replace(".override", "")
    alone, mine = instructions(usual), box.write(box.home / users, "mine")
    assert "mine" in instructions(read) and mine.read_text() == "mine"
    mine.unlink()
    assert instructions(usual) == alone and not list(box.project.iterdir())


def test_instructions_that_the_sandbox_has_of_its_own_stay(box):
    succeeded(tool(box, "codex", "echo own >~/.codex/AGENTS.md"))
    for _ in range(2):
        text = succeeded(tool(box, "codex", "cat ~/.codex/AGENTS.md"))
        assert text.startswith("own\n") and text.count("$AASM_NOTICE") == 1
