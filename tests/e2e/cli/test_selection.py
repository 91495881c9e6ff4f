"""Which backend a host and a policy come to, and a run inside a run."""

import errno
import json
import random

import pytest

from harness import BACKENDS, GUESTS, NATIVE, NS, REFUSED, SANDLOCK, SECRET, listed, parse_report, succeeded
from lab import FAR, sink
from records import receipt

UNFIT = {
    "max_user_namespaces": [
        "unshare",
        "-Ur",
        "sh",
        "-c",
        'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"',
        "sh",
    ],
    "masked": ["unshare", "-Urm", "sh", "-c", 'mount --bind /dev/null /proc/version; exec "$@"', "sh"],
    "forbids new namespaces": ["{pretend}", "no-clone3"],
    # The restriction lets a namespace be created, and withholds the capabilities in it.
    "apparmor_parser": [
        *("unshare", "-Urm", "sh", "-c"),
        "mount -t tmpfs none /proc/sys/kernel; echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns; "
        'exec unshare --map-user=1000 --map-group=1000 "$@"',
        *("sh", "{pretend}", "no-fsopen"),
    ],
}


@pytest.mark.parametrize("cure", UNFIT)
def test_on_an_unfit_host_auto_moves_on_and_a_named_backend_does_not(box, cure):
    host = [word.format(pretend=box.prefix / "helpers/pretend") for word in UNFIT[cure]]
    box.env["TMPDIR"], saved = str(box.outside), box.base / "report"
    result = box.bare(*host, *box.command("sh", "-c", f"echo ran; cat {box.key}", flags=["--report", saved]))
    report = parse_report(saved.read_text())
    assert (result.stdout, report["backend_id"]) == ("ran\n", NATIVE) and f"using {NATIVE}" in result.stderr
    assert listed(report, "backend_selection.considered", "verdict") == ["rejected_unavailable", "selected"]
    considered = receipt(box)["body"]["backend"]["considered"]
    assert [entry["verdict"]["value"] for entry in considered] == ["rejected_unavailable", "selected"]

    box.write(".env", SECRET)
    for flags, output in (([], SECRET), (["--deny", ".env"], "")):
        result = box.bare(*host, *box.command("sh", "-c", "echo started; cat .env", flags=flags))
        assert result.stdout == f"started\n{output}"
    for flags, also in ((["--isolation-backend", NS], ""), (["--max-tmp-bytes=1M"], "max_tmp_bytes")):
        result = box.bare(*host, *box.command("echo", "started", flags=flags))
        assert (result.returncode, result.stdout) == (REFUSED, "") and cure in result.stderr and also in result.stderr
    doctor = succeeded(box.bare(*host, box.aasm, "doctor"))
    assert cure in doctor and doctor.splitlines()[3].split()[:2] == ["unavailable", "available"]


def test_doctors_table_has_every_domain_of_every_backend(box):
    found = json.loads(box.bare(box.aasm, "doctor", "--json").stdout)["backends"]
    names, _, *rows = map(str.split, box.bare(box.aasm, "doctor").stdout.split("\n\n")[1].splitlines())
    assert names == BACKENDS + GUESTS and len(rows) == 10
    for domain, *levels in rows:
        assert levels == [each["domains"][domain]["support"] if each["available"] else "-" for each in found]


def test_auto_probes_nothing_after_the_first_that_fits(box):
    box.env["AA_SANDLOCK_BIN"] = str(box.write(box.outside / "sandlock", f"#!/bin/sh\n: >{box.outside}/ran\n", 0o755))
    assert listed(box.plan(), "backend_selection.considered", "id") == [NS] and not (box.outside / "ran").exists()
    report = box.plan("--policy", box.policy("syscalls: {allow: []}"))
    assert listed(report, "backend_selection.considered", "id") == BACKENDS and (box.outside / "ran").exists()


def test_selection_and_a_real_plan_always_agree(box, lab, sandlock):
    box.env["AA_SANDLOCK_BIN"] = str(sandlock)
    box.write(".env", SECRET)
    proxy = "=".join(box.start_proxy("network: {}"))
    choices = [
        "--deny=.env",
        "--max-pids=50",
        "--max-tmp-bytes=1M",
        "--max-cpus=1",
        proxy,
        "--publish=8123",
    ]
    choices += ["--allow-host=*.test", "--credential=API_TOKEN@svc.test", "--allow-degraded=resource", "--unprotect=."]
    generator, chosen, saved = random.Random(7), set(), box.base / "report"
    fixed = [[proxy], [proxy, "--max-pids=50"], [proxy, "--max-pids=50", "--unprotect=."]]
    for flags in [*fixed, *(generator.sample(choices, 2) for _ in range(16))]:
        fit = [name for name in BACKENDS if box.plan(*flags, "--isolation-backend", name)["posture"] != "refused"]
        result = box.run("true", flags=[*flags, "--report", saved])
        expected = fit[0] if fit else None
        assert (
            box.plan(*flags).get("backend_id") == parse_report(saved.read_text()).get("backend_id") == expected
        ), flags
        assert result.returncode == (0 if fit else REFUSED)
        chosen.add(expected)
    assert chosen == {NS, NATIVE, SANDLOCK, None}


@pytest.mark.parametrize("backend", [NS, NATIVE], indirect=True)
def test_a_run_inside_a_run_can_only_narrow(box, lab, backend, landlock_abi):
    shared, server = box.write(box.outside / "file", "shared"), lab.serve(sink)
    outer = ["--read", box.prefix, "--read", box.outside, "--read=/proc", f"--allow-host={FAR}"]

    def nested(*action, flags=()):
        inner = [box.aasm, "run", "--profile=workspace", "--unprotect=.", "--read", box.probe, *flags]
        return box.run(*inner, "exec", "--", box.probe, *action, flags=outer)

    assert nested("read", shared).returncode == errno.EACCES
    assert nested("read", shared, flags=["--read", shared]).stdout == "shared"
    assert nested("read", box.key, flags=["--read", box.key]).stdout == ""
    assert nested("write", shared, flags=["--write", shared]).returncode != 0 and shared.read_text() == "shared"
    assert nested("tcp", FAR, server.port).returncode == errno.EACCES and server.connections == 0
    refused = nested("tcp", FAR, server.port, flags=[f"--allow-host={FAR}"])
    assert refused.returncode == REFUSED and "which an outer sandbox holds" in refused.stderr
    everything = ["--no-proxy", "--allow-host=*", "--allow-degraded=ipc"]
    assert nested("tcp", FAR, server.port, flags=everything).returncode == 0 and server.settled() == b"probe"


@pytest.mark.parametrize("backend", [NS, NATIVE], indirect=True)
def test_a_run_inside_a_run_needs_a_waiver_and_the_outer_guard_still_holds(box, backend):
    def nested(*flags):
        script = "echo started; echo x >plain; echo x >.envrc; cat .env"
        inner = [box.aasm, "run", "--profile=workspace", *flags, "exec", "--", "sh", "-c", script]
        return box.run(*inner, flags=["--read", box.prefix, "--read=/proc"])

    box.write(".env", SECRET)
    waiver = "--allow-degraded=filesystem_write"
    for flags, domain in (([], "filesystem_write"), ([waiver, "--deny=.env"], "filesystem_read")):
        refused = nested(*flags)
        assert (refused.returncode, refused.stdout) == (REFUSED, "")
        assert "which an outer sandbox holds" in refused.stderr and f"--allow-degraded {domain}" in refused.stderr
    waived = nested(waiver)
    assert waived.stdout == f"started\n{SECRET}" and "degraded: filesystem.write.protect" in waived.stderr
    assert (box.project / "plain").exists() and not (box.project / ".envrc").exists()
