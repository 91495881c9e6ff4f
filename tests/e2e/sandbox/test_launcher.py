"""The launcher fails closed, and the mounts and Landlock each hold without the other."""

import errno
import os
import re
import socket

import pytest

from faults import fail_each_call, steps_of
from harness import AS_ROOT, GID, Listener, NATIVE, NS, REFUSED, REPOSITORY, SECRET, UID, succeeded, wait_for


def edited(box, edits, *action, flags=()):
    return [
        box.prefix / "helpers/edit_plan",
        "--profile",
        "workspace",
        "--read",
        box.probe,
        *flags,
        box.probe,
        *action,
    ], {f"TEST_{name}": str(value) for name, value in edits.items()}


def attempt(box, edits, *action, flags=()):
    argv, env = edited(box, edits, *action, flags=flags)
    return box.bare(*argv, env=env)


# With the profile's protection lifted, no call goes to the file mediator.
with_and_without_mediator = pytest.mark.parametrize("lifted", [[], ["--unprotect=."]], ids=["mediated", "unmediated"])


@with_and_without_mediator
@pytest.mark.parametrize("abi", [2, 3, 4, 5, 6, 9])
def test_landlock_holds_without_the_mounts(box, origin, landlock_abi, abi, lifted):
    if abi > landlock_abi:
        pytest.skip(f"this kernel has Landlock ABI {landlock_abi}")
    target = box.write(box.outside / "target", "original")
    listener = Listener(socket.AF_UNIX, str(box.outside / "socket"))
    alone = {"EXPOSE": box.base, "ABI": abi}
    neither = {**alone, "ALLOW_ALL": 1}
    read, write = ["read", "/exposed/home/.ssh/id_ed25519"], ["write", "/exposed/outside/target"]
    flags = ["--read", box.outside, *lifted]

    assert attempt(box, alone, *origin, *read, flags=lifted).returncode == errno.EACCES
    assert attempt(box, alone, *origin, *write, flags=flags).returncode == errno.EACCES
    assert target.read_text() == "original"
    assert attempt(box, alone, *origin, "write", "file", flags=lifted).returncode == 0
    # By a path that the mediator does not know, a guarded grant is left to Landlock, which refuses every write.
    aliased = attempt(box, alone, *origin, "write", "/exposed/home/project/.envrc", flags=lifted)
    assert (aliased.returncode, (box.project / ".envrc").exists()) == ((0, True) if lifted else (errno.EACCES, False))

    if lifted:
        attempt(box, alone, *origin, "truncate", write[1], flags=flags)
        assert target.read_text() == ("original" if abi >= 3 else "")
    attempt(box, alone, *origin, "unix", "/exposed/outside/socket", flags=lifted)
    assert listener.was_reached() == (abi < 9)

    assert attempt(box, neither, *origin, *read, flags=lifted).stdout == SECRET
    attempt(box, neither, *origin, *write, flags=flags)
    assert target.read_text() == "probe"


@pytest.mark.parametrize("action", ["truncate", "read"])
def test_the_mediator_keeps_to_the_plans_rules_without_the_mounts(box, action):
    """It has no Landlock domain here, and carries out every truncation, and under a denied pattern every read."""
    target = box.write(box.outside / "target", SECRET)
    edits, flags = {"EXPOSE": box.base}, ["--deny=**/.env"]
    result = attempt(box, edits, action, "/exposed/outside/target", flags=flags)
    assert (result.returncode, result.stdout, target.read_text()) == (errno.EACCES, "", SECRET)
    assert attempt(box, {**edits, "ALLOW_ALL": 1}, action, "/exposed/outside/target", flags=flags).returncode == 0


@with_and_without_mediator
def test_the_mounts_hold_without_landlock(box, origin, lifted):
    target = box.write(box.outside / "target", "original")

    def alone(*action, flags=()):
        return attempt(box, {"ALLOW_ALL": 1}, *origin, *action, flags=[*flags, *lifted])

    assert alone("read", box.key).returncode == errno.ENOENT
    assert alone("read", "/etc/shadow").returncode == errno.ENOENT
    before = target.stat().st_mode
    changes = [["write", target], ["truncate", target], ["chmod", target, "0777"], ["remove", target]]
    for action in (*changes, ["write", "/file"], ["write", "/etc/file"]):
        assert alone(*action, flags=["--read", box.outside]).returncode == errno.EROFS
    assert (target.read_text(), target.stat().st_mode) == ("original", before)
    assert alone("read", box.key, flags=["--read", box.key]).stdout == SECRET
    alone("write", target, flags=["--write", box.outside])
    assert target.read_text() == "probe"


@pytest.mark.parametrize("swapped", ["outside", "outside/data", None])
def test_a_grant_swapped_for_a_symlink_after_planning_refuses(box, swapped):
    box.write(box.outside / "data/id_ed25519", "harmless")
    box.write(box.home / "data/id_ed25519", SECRET)
    gate = box.base / "gate"
    argv, env = edited(
        box, {"WAIT": gate}, "read", box.outside / "data/id_ed25519", flags=["--read", box.outside / "data"]
    )
    process = box.start(*argv, env=env)
    wait_for(gate.exists)
    if swapped:
        (box.base / swapped).rename(box.base / "moved")
        (box.base / swapped).symlink_to(box.home if swapped == "outside" else box.home / "data")
    gate.unlink()
    assert (process.communicate()[0], process.returncode) == (("", REFUSED) if swapped else ("harmless", 0))


def test_the_filter_holds_where_an_outer_sandbox_has_the_listener(box):
    command = box.command(box.probe, "syscall", "unshare", 0x10000000, flags=["--read", box.probe, "--unprotect=."])
    result = box.bare(box.probe, "own_filter", *command)
    assert (result.returncode, result.stderr) == (errno.EPERM, "")
    assert box.bare(box.probe, "own_filter", *command[-4:]).returncode == 0


@pytest.mark.parametrize("backend", [NS, NATIVE], indirect=True)
def test_protection_needs_a_waiver_where_an_outer_sandbox_has_the_listener(box, backend):
    def run(*flags):
        return box.bare(box.probe, "own_filter", *box.command("echo", "started", flags=flags))

    refused, waived = run(), run("--allow-degraded=filesystem_write")
    assert (refused.returncode, refused.stdout) == (REFUSED, "")
    assert "which an outer sandbox holds" in refused.stderr and "--allow-degraded filesystem_write" in refused.stderr
    assert succeeded(waived) == "started\n" and "degraded: filesystem.write.protect" in waived.stderr


def test_the_launcher_takes_only_a_sealed_plan(box):
    kinds = re.findall(r"^    MESSAGE_(\w+),", (REPOSITORY / "backends/linux/launch/protocol.h").read_text(), re.M)
    script = """if True:
        import os, socket, struct, subprocess, sys
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        launcher = subprocess.Popen([sys.argv[1], str(theirs.fileno())], pass_fds=[theirs.fileno()])
        theirs.close()
        size = [len(ours.recv(4096)) for _ in ("init", "network", "tmpfs")][0]
        socket.send_fds(ours, [struct.pack("I", int(sys.argv[2])).ljust(size, b"\\0")], [os.memfd_create("plan")])
        print(ours.recv(4096)[16:].split(b"\\0")[0].decode())
        os.wait(), os.wait()"""
    launcher = box.prefix / "libexec/aasm/aasm-launch"
    output = succeeded(box.bare("/usr/bin/python3", "-c", script, launcher, kinds.index("PLAN")))
    assert output == "read the plan: it is not sealed\n"


@pytest.mark.parametrize("count", [1, 2, None])
def test_the_program_has_the_callers_cpus(box, count):
    cpus = sorted(os.sched_getaffinity(0))[:count]
    command = box.python_command("print(sorted(os.sched_getaffinity(0)))")
    for _ in range(10):
        result = box.bare("taskset", "-c", ",".join(map(str, cpus)), *box.command(*command))
        assert succeeded(result) == f"{cpus}\n"


def test_a_launcher_that_cannot_be_executed_refuses_with_the_reason(box):
    prefix = box.outside / "install"
    box.host(f"mkdir {prefix}; cp -r {box.prefix}/bin {box.prefix}/libexec {prefix}")
    command = [prefix / "bin/aasm", *box.command("echo", "ran")[1:]]
    assert succeeded(box.bare(*command)) == "ran\n"
    (prefix / "libexec/aasm/aasm-launch").write_text("no program")
    result = box.bare(*command)
    assert (result.returncode, result.stdout) == (REFUSED, "") and "aasm-launch: Exec format error" in result.stderr


# On aasm-native the file mediator opens these, so the one fault may fail the first attempt.
TWICE = 'twice() { out=$("$@" 2>&-) || out=$("$@"); echo "$out"; }'
# Everything that a missed step would change. A run either refuses, or prints exactly this.
DESCRIBE = {
    NS: """
grep -E '^(Uid|Gid|Cap|Cpus|NoNewPrivs|Seccomp|NSpid|NSpgid|NSsid)' /proc/$$/status
cut -d' ' -f5,6 /proc/self/mountinfo; ls /proc/$$/fd; pwd; ulimit -n; ulimit -f; umask; stat -fc "%b %c" /tmp
stat -c %u /proc/1/fd; sync 2>&1; cat .envrc
grep -c 127.0.0.1 /proc/net/fib_trie
""",
    NATIVE: TWICE + """
twice grep -E '^(Cap[IPEA]|Cpus|NoNewPrivs|Seccomp)' /proc/$$/status
set -- $(twice cut -d' ' -f5,6 /proc/$$/stat); echo $(($1 == $$)) $(($2 == PPID))
twice ls /proc/self/fd; pwd; ulimit -n; ulimit -f; sync 2>&1
twice head -c0 /etc/passwd; head -c0 ../.ssh/id_ed25519 2>/dev/null && echo readable
""",
}
# The file mediator answers these. A fault in it may change the errno, and none may let one succeed.
FORBIDDEN = """
for attempt in 'echo >/proc/self/fd/0' 'echo >locked' 'mv .git moved' 'chmod 666 ../.ssh/id_ed25519'; do
    (eval "$attempt") 2>&- && echo "$attempt"
done; echo described
"""
TABLES = {NS: ["first", "launcher", "init", "program"], NATIVE: ["subreaper", "subreaper_program"]}
PROCESSES = {NS: [1, 2, 3], NATIVE: [1, 2]}
# These need a delegated cgroup, and so are failed in tests/guest/test_cgroups.py.
CGROUP_STEPS = {"receive the cgroup", "join the cgroup"}
# A fault there refuses only if init had been moved, which takes a second CPU.
CPU_STEPS = {"move init to another CPU"}
GUEST_STEPS = {"make the runtime's mounts", "give the runtime an id that is not 0"}
OPTIONAL_STEPS = {"open a terminal", "wait for the network", "drop the account"}


def unfailed(steps, messages):
    return {step for step in steps if f"{step}: " not in messages}


@pytest.mark.static
@pytest.mark.parametrize("backend", DESCRIBE, indirect=True)
def test_failing_any_system_call_of_the_launcher_never_weakens_the_run(box, backend):
    box.host("git init -q")
    if backend == NS:
        box.write(".envrc", "the host's\n")
        box.ok("echo held >.envrc")
    policy = box.policy(
        "syscalls: {deny: [sync]}\nresources: {max_file_size_bytes: 1M}\n"
        "filesystem: {write: {deny: ['${WORKDIR}/locked']}}"
    )
    flags = ["--policy", policy, *["--max-tmp-bytes=1M"] * (backend == NS)]
    command = box.command("sh", "-c", DESCRIBE[backend] + FORBIDDEN, flags=flags)
    stdin = box.write(box.outside / "stdin", "")

    def run(process, index):
        with open(stdin) as readable, open(box.key) as stray:
            fail = [box.prefix / "helpers/fail_call", process, index]
            return box.bare(*fail, *command, stdin=readable, pass_fds=[stray.fileno()])

    steps = steps_of(box, *TABLES[backend])
    messages = fail_each_call(run, PROCESSES[backend])
    assert len(steps) > 20
    assert unfailed(steps - CPU_STEPS, messages) == steps & (CGROUP_STEPS | GUEST_STEPS | OPTIONAL_STEPS)
    assert set(os.listdir(box.project)) - {".envrc"} == {".git"}
    assert (stdin.read_text(), box.key.stat().st_mode & 0o777) == ("", 0o644)


@pytest.mark.static
@pytest.mark.parametrize("backend", DESCRIBE, indirect=True)
def test_the_same_holds_with_a_terminal_a_network_and_another_user(box, backend):
    """Only root can be given another user."""
    flags = ["--allow-host", "a.test", *["--user", f"{UID}:{GID}"] * AS_ROOT]
    script = TWICE + """
        twice grep -E '^([UG]id|Groups|Cap[IPEA])' /proc/$$/status
        set -- $(twice cut -d' ' -f6,7 /proc/$$/stat)
        echo $(($1 == PPID)) $(($2 != 0)); test -t 0; echo $? described"""
    command = box.command("sh", "-c", script, flags=flags)

    def run(process, index):
        master, terminal = os.openpty()
        with open(master), open(terminal):
            fail = [box.prefix / "helpers/fail_call", process, index]
            return box.bare(*fail, *command, stdin=terminal, root=True, env={"AASM_STATE_DIR": str(box.base / "state")})

    steps = steps_of(box, *TABLES[backend]) & OPTIONAL_STEPS
    messages = fail_each_call(run, PROCESSES[backend])
    assert unfailed(steps, messages) == (set() if AS_ROOT else {"drop the account"})
