"""The authority gate, and what a run's report and receipt say of its leases."""

import json

import pexpect
import pytest

from containers import Runtime
from harness import DOMAINS, REFUSED, listed, on_native_too, succeeded
from lab import FAR, PRIVATE
from leases import EGRESS, NAMES, READ, WRITE, lease, leased
from live import Job
from records import digest, logged, receipt, verify
from tool_forms import install_stand_ins, plan

NONE, SCOPE = "NoExplicitGrant", "LeaseScopeInsufficient"
HOST = ["--allow-host", "a.svc.test:443"]
CALLS = {"syscalls": {"allow": ["execve", "read"]}}


def verdict(box, *flags, **options):
    report = box.plan(*flags, **options)
    assert (report["posture"] == "refused") == bool(report["authority.refusal"]), report["posture_detail"]
    return report["authority.refusal"], report.get("refusal.0.domain")


@pytest.mark.parametrize(
    "domain, flags, keys, enough, too_little",
    [
        (READ, ["--read", "/var"], {}, ["/var", "${WORKDIR}"], ["/var/lib", "/va", "${WORKDIR}"]),
        (WRITE, [], {}, ["~"], ["${PROJECT}/src"]),
        (EGRESS, HOST, {}, ["*.svc.test"], ["svc.test", "a.svc.test:80"]),
        (EGRESS, ["--allow-host", "*.a.svc.test"], {}, ["*.svc.test"], ["a.svc.test"]),
        (EGRESS, ["--allow-host", PRIVATE], {}, ["10.0.0.0/8"], ["*"]),
        (EGRESS, ["--allow-http", "GET svc.test/**"], {}, ["svc.test"], ["other.test"]),
        (EGRESS, ["--host-port", 8000], {}, ["localhost:8000"], ["*", "localhost:8001"]),
        (EGRESS, ["--publish", "18123:80"], {}, ["localhost:18123"], ["*", "localhost:80"]),
        (EGRESS, ["--no-proxy", "--allow-host", "*"], {}, "whole", ["*"]),
        ("syscall", [], CALLS, ["read", "execve", "write"], ["read"]),
        ("credential", ["--env", "API_TOKEN"], {}, ["API_TOKEN"], ["API"]),
        ("credential", ["--env", "API_*"], {}, ["API_TOKEN"], ["OTHER"]),
        ("credential", ["--env", "KEY=value"], {}, ["KEY"], ["API_TOKEN"]),
        ("resource", ["--max-open-files", 100], {}, "whole", None),
    ],
)
def test_what_is_granted_needs_a_lease_that_covers_it(box, domain, flags, keys, enough, too_little):
    files = [lease(other) for other in (READ, WRITE) if other != domain]
    assert verdict(box, *flags, *leased(box, *files, files=False, **keys)) == (NONE, domain)
    assert verdict(box, *flags, *leased(box, lease(domain, enough), **keys)) == ("", None)
    if too_little:
        assert verdict(box, *flags, *leased(box, lease(domain, too_little), **keys)) == (SCOPE, domain)


def test_a_socket_and_a_brokered_secret_need_leases(box):
    box.host(f"python3 -c \"import socket; socket.socket(socket.AF_UNIX).bind('{box.outside}/socket')\"")
    flags = ["--unix-socket", box.outside / "socket", "--credential", "API_TOKEN@svc.test"]
    leases = [lease(EGRESS, ["svc.test"]), lease("ipc", [str(box.outside)]), lease("credential", ["API_TOKEN"])]
    assert verdict(box, *flags, *leased(box, *leases)) == ("", None)
    for left_out in leases:
        others = [entry for entry in leases if entry is not left_out]
        assert verdict(box, *flags, *leased(box, *others)) == (NONE, left_out["domain"])


def test_a_lease_that_is_there_binds_names_and_system_calls(box):
    assert verdict(box, *HOST, *leased(box, lease(EGRESS), lease(NAMES, ["*.svc.test"]))) == ("", None)
    assert verdict(box, *HOST, *leased(box, lease(EGRESS), lease(NAMES, ["other.test"]))) == (SCOPE, NAMES)
    assert verdict(box, *HOST, *leased(box, lease(EGRESS), egress={"posture": "broker_required"})) == (NONE, NAMES)
    assert verdict(box, *leased(box, lease("syscall", ["read"]))) == (SCOPE, "syscall")


def test_a_lease_grants_nothing(box):
    box.write(box.outside / "file", "outside")
    assert box.ok(f"cat {box.outside}/file", flags=[*leased(box, lease(READ)), "--read", box.outside]) == "outside"
    assert box.sh(f"cat {box.outside}/file", flags=leased(box, lease(READ))).stdout == ""


def test_a_path_that_is_only_written_needs_only_that_lease(box):
    flags = leased(box, lease(WRITE, ["${WORKDIR}"]), files=False, filesystem={"write": {"allow": ["${WORKDIR}"]}})
    assert verdict(box, *flags, profile=False) == ("", None)


def test_what_aasm_derives_needs_no_lease_in_the_tier_that_grants_it(box):
    box.write(box.home / "tools/bin/greet", "#!/bin/sh\necho hello\n", 0o755)
    box.env |= {"PATH": f"{box.home}/tools/bin:{box.env['PATH']}", "USER": "tester"}
    assert box.ok("greet; echo $USER", flags=leased(box, include=["workspace"]), profile=False) == "hello\ntester\n"
    last = ["--policy", box.policy("include: [workspace]")]
    assert 'add "${TOOLCHAINS}" to its scope' in box.refusal(*leased(box, name="broad.yaml"), *last)
    broader = leased(box, lease(READ, ["${PROJECT}", "${TOOLCHAINS}"]), name="broad.yaml")
    assert box.ok("greet", flags=[*broader, *last]) == "hello\n"


def test_a_tools_login_needs_a_lease(box):
    install_stand_ins(box)
    refused = plan(box, "claude", *leased(box, lease(EGRESS), lease("credential", ["OTHER"])))
    assert refused["authority.refusal"] == SCOPE and "claude's login" in refused["posture_detail"]
    flags = leased(box, lease("credential", ["login"]), lease(EGRESS))
    assert plan(box, "claude", *flags)["authority.lease.0.on_lapse"] == "ends_brokering"
    assert plan(box, "claude", *flags, "--no-proxy", "--allow-host=*")["authority.lease.0.on_lapse"] == "ends_run"


def test_a_narrower_tier_neither_widens_nor_outlasts_a_broader_one(box):
    broader = leased(box, lease(EGRESS, ["*.svc.test"], 60), name="broad.yaml")
    narrower = leased(box, lease(EGRESS, "whole", 600), lease("credential"))
    for tiers in ([*broader, *narrower], [*narrower, *broader]):
        assert verdict(box, *tiers, "--allow-host", "other.test") == (SCOPE, EGRESS)
        assert verdict(box, *tiers, "--env", "API_TOKEN") == (NONE, "credential")
        report = box.plan(*tiers, *HOST)
        columns = ("domain", "not_before_unix_secs", "expires_at_unix_secs")
        rows = zip(*(listed(report, "authority.lease", column) for column in columns))
        assert [int(end) - int(start) for domain, start, end in rows if domain == EGRESS] == [60, 60]
    pin = [*HOST, "--add-host", f"a.svc.test:{FAR}"]
    assert verdict(box, *broader, *pin) == ("", None) and verdict(box, *broader, *narrower, *pin) == (SCOPE, EGRESS)
    assert verdict(box, *broader, "--policy", box.policy("authority: {leases: []}"), "--host-port", 1) == (
        SCOPE,
        EGRESS,
    )


def test_the_system_policys_leases_bind_every_run(box):
    system = leased(box, lease(EGRESS, ["svc.test"]))[1].read_text()
    assert (
        succeeded(box.with_system_policy(system, box.command("echo", "ran", flags=["--allow-host=svc.test"])))
        == "ran\n"
    )
    result = box.with_system_policy(system, box.command("echo", "ran", flags=[*leased(box, lease(EGRESS)), *HOST]))
    assert (result.returncode, result.stdout) == (REFUSED, "") and f"{SCOPE}: " in result.stderr


def test_a_symlink_that_a_run_could_plant_does_not_widen_a_scope(box):
    flags = [*leased(box, lease(READ, ["${PROJECT}", "${PROJECT}/data"])), "--read", box.outside]
    box.ok(f"ln -s {box.outside} data")
    assert "is a symlink in a writable grant" in box.refusal(*flags)


def test_what_is_unsupported_is_refused_or_reported(box):
    assert "Malformed: " in box.refusal(*leased(box, lease("ipc"), lease("ipc")))
    assert "max_count, which is unsupported" in box.refusal(*leased(box, lease("ipc", max_count=0)))
    assert "AncestryUnresolved: " in box.refusal(*leased(box), "--root-agent", "parent")
    assert "cannot honour authority.leases" in box.refusal(*leased(box), "--isolation", "none")
    result = box.run("true", flags=leased(box, lease("ipc", delegable=True)))
    assert result.returncode == 0 and "handing leases to sub-agents is unsupported" in result.stderr
    result = box.bare(box.prefix / "bin/aa-proxy", *leased(box, lease(EGRESS)), "--listen", "127.0.0.1:0")
    assert result.returncode and "authority.leases is unsupported" in result.stderr


def test_a_file_that_is_included_twice_has_its_leases_once(box):
    leased(box, name="shared.yaml")
    box.policy("include: [./shared.yaml]", "other.yaml")
    assert box.plan("--policy", box.policy("include: [./shared.yaml, ./other.yaml]"))["authority.lease_count"] == "2"


@pytest.mark.static
def test_a_container_with_leases_does_not_start(box, lab, needs):
    needs("runc", "busybox")
    oci = Runtime(box, "runc")
    oci.policy(f"authority: {json.dumps({'leases': [lease(domain) for domain in DOMAINS]})}\n")
    result = oci.sh("echo started")
    assert result.returncode and not result.stdout and "authority.leases is unsupported" in result.stderr


@pytest.mark.parametrize(
    "entry, message",
    [
        (lease("network"), "domain: unknown value"),
        (lease(READ, "/srv"), 'scope: expected "whole", or a list'),
        (lease(READ, ["srv"]), 'scope[0]: "srv" is not absolute'),
        (lease(EGRESS, ["whole"]), "write scope: whole, with no list"),
        (lease(EGRESS, ["https://svc.test/"]), "give the host, and not a URL"),
        (lease("syscall", ["raed"]), 'did you mean "read"'),
        (lease("resource", ["max_pids=8"]), "takes no selectors"),
        (lease("ipc", ttl=0), "ttl_seconds: expected a whole number"),
        (lease("ipc", ttl=2**64), "ttl_seconds: expected a whole number"),
        (lease("ipc", reason=" "), "reason: this is blank"),
    ],
)
def test_a_mistake_is_named_with_its_place(box, entry, message):
    path = leased(box, entry)[1]
    result = box.bare(box.aasm, "policy", "validate", path)
    assert result.returncode == 1 and message in result.stderr and f"{path}:1:" in result.stderr


def test_the_report_and_the_receipt_describe_each_lease(box):
    assert {box.plan()[f"authority.domain.{domain}"] for domain in DOMAINS} == {"compatibility_residual"}
    entry = lease(EGRESS, ["svc.test", "*.svc.test"], 4294967295, reason="rätsel", approval_ref="T-7", delegable=True)
    flags = [*leased(box, entry), "--agent-id", "worker"]
    result, report = box.reported("true", flags=flags)
    succeeded(result)
    assert [report[f"authority.domain.{domain}"] for domain in DOMAINS] == ["leased"] * 3 + ["denied"] * 7
    assert listed(report, "authority.lease", "on_lapse") == ["ends_network", "ends_run", "ends_run"]
    body, ids = receipt(box)["body"], listed(report, "authority.lease", "id")
    start = int(report["authority.lease.0.not_before_unix_secs"])
    terms = {"id": ids[0], "subject_agent_id": "worker", "domain": EGRESS, "schema_version": 1}
    terms |= {"scope_shape": "selectors", "scope_selector_count": 2, "basis_digest": digest(["rätsel", None, "T-7"])}
    terms |= {"not_before_unix_secs": start, "expires_at_unix_secs": start + 4294967295}
    terms |= {"delegation": "delegable_with_narrower_scope", "revocation": "active:0"}
    assert body["leases"][0]["digest"] == digest(terms) and "svc.test" not in json.dumps(body)
    assert [entry["lease_id"]["value"] for entry in body["leases"]] == ids == ["lease-0", "lease-1", "lease-2"]
    spec = {key: value for key, value in body["spec"].items() if key.endswith("_count")}
    spec |= {"program": "true", "working_dir_present": True, "lease_ids": ids}
    spec |= {"identity_agent_id": "worker", "identity_team_id": None, "identity_lineage": []}
    assert body["spec"]["digest"] == digest(spec) and verify(box)[0] == 0
    assert "svc.test" in logged(box, type="control", target="lease-0")[0]["detail"]
    succeeded(box.run("true", flags=leased(box, entry | {"scope": ["*.test"]})))
    assert receipt(box)["body"]["policy"]["canonical_digest"] != body["policy"]["canonical_digest"]


@on_native_too
def test_a_live_change_is_bound_as_a_flag_is(box, lab):
    server = lab.serve()
    job = Job(box, *leased(box, lease(EGRESS, ["svc.test"])), "--allow-host", "svc.test:1")
    for change in (["allow", "other.test"], ["allow", "*.test"], ["publish", lab.free_port()]):
        result = box.bare(box.aasm, *change)
        assert result.returncode and f"{SCOPE}: " in result.stderr
    succeeded(box.bare(box.aasm, "allow", "svc.test"))
    for host in ("other.test", "svc.test"):
        job.run(f"bash -c 'echo {host} >/dev/tcp/{host}/{server.port}'")
    assert job.end() == 0 and server.settled() == b"svc.test\n"
    job = Job(box, *leased(box))
    assert f"{NONE}: " in box.bare(box.aasm, "allow", "svc.test").stderr and job.end() == 0


def test_the_user_is_asked_only_about_what_is_leased(box, lab):
    server = lab.serve()
    assert verdict(box, *leased(box), "--ask") == (NONE, EGRESS)
    script = f"for host in ('other.test', 'svc.test'): exchange(host, {server.port}, host.encode())"
    argv = [
        *box.as_user(),
        *box.command(*box.python_command(script), flags=["--ask", *leased(box, lease(EGRESS, ["svc.test"]))]),
    ]
    with pexpect.spawn(argv[0], argv[1:], env=box.env, encoding="latin-1", timeout=20) as terminal:
        terminal.expect(r"asks to connect.*?(svc|other)\.test")
        assert (terminal.match[1], server.connections) == ("svc", 0) and "other.test" not in lab.queries


def test_a_saved_host_that_no_lease_covers_is_left_out(box, lab):
    server = lab.serve()
    for host in ("other.test", "svc.test"):
        succeeded(box.bare(box.aasm, "allow", "--save", host))
    script = f"for host in ('other.test', 'svc.test'): exchange(host, {server.port}, host.encode())"
    result = box.python(script, flags=leased(box, lease(EGRESS, ["svc.test"])))
    assert result.returncode == 0 and f"a saved host is left out: {SCOPE}" in result.stderr
    result = box.python(script, flags=leased(box))
    assert result.returncode == 0 and result.stderr.count(f"a saved host is left out: {NONE}") == 2
    assert server.settled() == b"svc.test"
