"""Conformance: refusals, waivers, and reports that claim no more than the evidence shows."""

import pytest

from harness import DOMAINS, GUESTS, GVISOR, MICROVM, NEEDS_MEDIATOR, REFUSED, SANDLOCK, listed, parse_report

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize(
    "policy, message",
    [
        ("filesystem: {read: {allow: []}}", "no program can load"),
        ("capabilities: {deny: [file_read]}", "no program can load"),
        ("syscalls: {allow: []}", "empty list"),
        ("syscalls: {deny: [execve]}", "terminal_exec"),
        ("isolation: {boundaries: [OTHER]}", "isolation.boundaries"),
        ("isolation: {evidence_minimum: {support: full}}", "evidence_minimum"),
    ],
)
def test_what_cannot_be_honoured_refuses(box, policy, message):
    policy = policy.replace("OTHER", "shared_host_kernel" if box.backend in GUESTS else "guest_kernel")
    assert message in box.refusal("--policy", box.policy(policy), profile=False)


def test_a_floor_that_is_met_runs(box):
    boundary = {GVISOR: "userspace_kernel", MICROVM: "guest_kernel"}.get(box.backend, "shared_host_kernel")
    floor = f"{{boundaries: [{boundary}], evidence_minimum: {{failure_posture: fail_closed, support: partial}}}}"
    assert box.ok("echo ran", flags=["--policy", box.policy(f"isolation: {floor}")]) == "ran\n"


def test_a_refused_dry_run_keeps_unsupported_and_unmeasured_apart(box, no_cgroup):
    result = box.run("true", flags=["--dry-run", "--max-cpus", 8, "--max-memory-bytes", "1G"])
    report = parse_report(result.stdout)
    assert (result.returncode, report["posture"], report["backend_selected"]) == (REFUSED, "refused", "false")
    assert (report["domain.resource.state"], report["domain.resource.claim"]) == ("unsupported", "unsupported")
    assert (report["domain.ipc.state"], report["domain.ipc.claim"]) == ("unmeasured", "unmeasured")
    assert listed(report, "refusal", "reason") == ["domain_unsupported"] * 2
    assert report["backend_selection.considered.0.verdict"] == "rejected_requirements_unmet"


def test_a_waiver_covers_only_its_domain_and_is_reported(box, no_cgroup):
    assert "max_cpus" in box.refusal("--max-cpus", 8, "--allow-degraded", "ipc")
    saved = box.base / "report"
    result = box.sh(
        f"cat {box.key}", flags=["--max-cpus", 8, "--allow-degraded", "resource", "--report", saved, "--quiet"]
    )
    assert (result.returncode, result.stdout) == (1, "") and "degraded: max_cpus" in result.stderr
    report = parse_report(saved.read_text())
    assert (report["posture"], report["domain.resource.state"]) == ("degraded", "degraded")
    assert "planned=prevent_before_effect, achieved=nothing" in report["domain.resource.state_detail"]
    assert report["domain.filesystem_read.state"] == "prevention"


def test_no_waiver_covers_a_lease(box):
    policy = box.policy("authority: {leases: [{domain: ipc, scope: whole, reason: test}]}")
    assert "NoExplicitGrant" in box.refusal("--policy", policy, "--allow-degraded", "filesystem_read")


@pytest.mark.sample_on(GVISOR)
def test_only_a_decision_raises_a_claim(box, origin):
    saved = box.base / "report"
    box.attempt(*origin, "read", box.key, flags=["--report", saved])
    report = parse_report(saved.read_text())
    assert (report["stage"], report["domain.filesystem_read.evidence"]) == ("post_run", "setup_only")
    assert {report[f"domain.{domain}.claim"] for domain in DOMAINS} == {"unmeasured"}

    box.attempt(*origin, "syscall", "keyctl", flags=["--report", saved])
    report = parse_report(saved.read_text())
    expected = (
        ("unmeasured", "setup_only" if box.backend in GUESTS else "runtime_without_decision")
        if box.declares([SANDLOCK, *GUESTS], "calls are not recorded")
        else ("denied_before_execution", "decision")
    )
    assert (report["domain.syscall.claim"], report["domain.syscall.evidence"]) == expected
    assert report["domain.filesystem_read.claim"] == "unmeasured"


def test_a_refused_path_is_a_decision_and_the_kernels_refusal_is_not(box, origin):
    saved, policy = box.base / "report", box.policy("filesystem: {write: {deny: ['${WORKDIR}/locked']}}")
    flags = ["--policy", policy, "--report", saved]
    if box.cannot([SANDLOCK], NEEDS_MEDIATOR, *flags[:2]):
        return
    for path, claim in ((box.outside / "file", "unmeasured"), (box.project / "locked", "denied_before_execution")):
        assert box.attempt(*origin, "write", path, flags=[*flags, "--trace=off"]).returncode != 0 and not path.exists()
        report = parse_report(saved.read_text())
        assert (report["posture"], report["domain.filesystem_write.claim"]) == ("ready", claim)


def test_a_missing_launcher_is_unavailable_not_unconfined(box):
    box.aasm = box.write(box.base / "partial/bin/aasm", box.aasm.read_bytes(), 0o755)
    assert "make install" in box.refusal()
    report = box.plan()
    assert report["backend_selection.considered.0.verdict"] == "rejected_unavailable"
    assert listed(report, "refusal", "reason") == ["backend_unavailable"]
    assert box.bare(box.aasm, "doctor").returncode == 1
