"""Much of everything at once. Nothing is lost, and nothing is left. STRESS_SCALE=0.1 runs a tenth of each."""

import concurrent.futures
import json
import os
import signal
import subprocess

import pytest

from harness import GVISOR, NATIVE, NS, REFUSED, on_backends, on_native_too, status_of, succeeded, wait_for
from history import UNDOABLE, aasm, tree
from live import Job, running
from test_stress import SCALE, family_of, verify_receipts, what_could_leak


def finish(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output


@on_native_too
def test_100_runs_at_once_in_one_project(box):
    count = int(100 * SCALE)
    box.host(f"git init -q; for i in $(seq {count}); do mkdir d$i; echo old >d$i/file; done")
    before, first = what_could_leak(box), tree(box)
    script = """echo $AA_SESSION_ID; read -r go; cd d$0
        for n in $(seq 20); do echo $n >>file; echo $n >new$n; done; echo held >.envrc; git hash-object -w file"""
    commands = [box.command("sh", "-c", script, number + 1, flags=UNDOABLE) for number in range(count)]
    jobs = [box.start(*command, stdin=subprocess.PIPE) for command in commands]
    ids = [job.stdout.readline().strip() for job in jobs]
    assert len(running(box)) == count
    for job in jobs:
        job.stdin.write("\n"), job.stdin.flush()
    assert len(set(map(finish, jobs))) == 1 and not list(box.project.glob("*/.envrc"))
    assert all(len(list(box.project.glob(f"d{number + 1}/*"))) == 21 for number in range(count))
    held = [change for change in json.loads(aasm(box, "diff", "--json"))["changes"] if ".envrc" in change["path"]]
    assert len(held) == (count if box.backend == NS else 0)
    if held:
        aasm(box, "discard")
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda run: aasm(box, "undo", run), ids))
    assert tree(box) == first and verify_receipts(box) == count and what_could_leak(box) == before


@pytest.mark.parametrize("flag", ["--undoable", "--workspace-tx"])
def test_a_job_makes_a_million_files(box, flag):
    directories = int(1000 * SCALE)
    script = f"for d in $(seq {directories}); do mkdir $d; (cd $d; seq 1000 | xargs touch); done"
    finish(box.start(*box.command("sh", "-ec", script, flags=[flag])))
    assert sum(len(files) for _, _, files in os.walk(box.project)) == directories * 1000
    finish(box.start(box.aasm, "undo"))
    assert os.listdir(box.project) == []


THREADS = """
    import concurrent.futures
    def work(number):
        for step in range(int(sys.argv[1])):
            name = f"shared/{number}-{step}"
            with open(name, "x") as file:
                file.write(name)
            os.chmod(name, 0o600), os.link(name, f"{name}.link"), os.rename(f"{name}.link", f"kept/{number}")
            os.unlink(name)
            try:
                open(".git/hooks/pre-commit", "w")
            except PermissionError:
                pass
    with concurrent.futures.ThreadPoolExecutor(64) as pool:
        list(pool.map(work, range(64)))"""


@on_backends(NS, NATIVE, GVISOR)
def test_64_threads_of_file_calls(box):
    """runsc keeps a descriptor for each hard link that is made, so it gets fewer."""
    steps = int((100 if box.backend == GVISOR else 500) * SCALE)
    box.host("git init -q; mkdir shared kept; for i in $(seq 0 63); do echo old >kept/$i; done")
    first = tree(box)
    finish(box.start(*box.command(*box.python_command(THREADS), steps, flags=UNDOABLE)))
    assert all((box.project / f"kept/{number}").read_text() == f"shared/{number}-{steps - 1}" for number in range(64))
    assert not os.listdir(box.project / "shared") and not (box.project / ".git/hooks/pre-commit").exists()
    aasm(box, "undo")
    assert tree(box) == first


def test_100000_live_changes_leave_memory_flat(box, lab):
    """Memory grows until the event log's room for changes is full."""
    server, job, sizes = lab.serve(), Job(box, "--allow-host=other.test"), []
    hosts = ["svc.test", *(f"host{number}.test" for number in range(99))]
    for _ in range(int(500 * SCALE)):
        aasm(box, "allow", *hosts), aasm(box, "revoke", *hosts)
        sizes.append(
            sum(
                int(status_of(pid)["VmRSS"].split()[0])
                for pid, name in family_of(job.process.pid)
                if name in ("aasm", "aa-proxy")
            )
        )
    print("KiB:", sizes[:: len(sizes) // 10])
    assert SCALE < 1 or sizes[-1] - sizes[len(sizes) // 2] < 256
    job.run(f"curl -m 1 svc.test:{server.port}")
    assert server.connections == 0 and job.end() == 0 and verify_receipts(box) == 1


@on_native_too
@pytest.mark.parametrize("flag", ["--undoable", "--workspace-tx"])
@pytest.mark.parametrize("kibibytes", range(0, 400, 40))
def test_the_disk_fills_up(box, flag, kibibytes):
    """The project and the state directory share it. Once there is room again, the old files can be had back."""
    job = box.command("sh", "-ec", "for f in *; do seq 3000 >new; mv new $f; done", flags=[flag])
    box.write(
        box.base / "steps",
        f"""mkdir disk/p; cd disk/p; export AASM_STATE_DIR=$PWD/../state
        for i in $(seq 10); do seq $i 2000 >$i; done; old=$(cat * | cksum)
        head -c 9M /dev/zero >../ballast 2>/dev/null; truncate -s -{kibibytes}K ../ballast
        "$@"; echo $?; rm ../ballast
        {box.aasm} undo >&2; test "$(cat * | cksum)" = "$old"
        """,
    )
    mount = "mkdir disk; mount -t tmpfs -o size=2M,mode=777 none disk"
    assert int(succeeded(box.with_private_mounts(mount, ["sh", box.base / "steps", *job]))) in (0, 1, 2, 122, REFUSED)


@on_backends(NS, NATIVE, GVISOR)
@pytest.mark.parametrize("flag", ["--undoable", "--workspace-tx"])
def test_each_helper_is_killed(box, lab, flag):
    box.env |= {"TMPDIR": str(box.outside)}
    box.write("file", "old\n")
    flags, before = [
        flag,
        "--credential=API_TOKEN@svc.test",
        "--publish=8123",
        "--max-wall-clock-seconds=1h",
    ], what_could_leak(box)
    killed = []
    while True:
        job = Job(box, *flags)
        job.run("echo new >file")
        other = box.start(box.aasm, "exec", "--", "sh", "-c", "echo; cat", stdin=subprocess.PIPE)
        other.stdout.readline()
        family = [(pid, name) for pid, name in family_of(job.process.pid) if status_of(pid)["State"][0] != "Z"]
        victims = [(pid, name) for pid, name in family if name.startswith(("aa", "runsc")) and name not in killed]
        for pid, name in victims[:1]:
            os.kill(pid, signal.SIGKILL)
            killed.append(name)
        job.end(), other.communicate("")
        del job, other
        box.started.clear()
        wait_for(lambda: what_could_leak(box)[:4] == before[:4])
        box.bare(box.aasm, "undo")
        assert (box.project / "file").read_text() == "old\n" and not running(box), killed
        if not victims:
            break
    print(killed)
    assert len(killed) > 5 and verify_receipts(box) == len(killed) + 1
