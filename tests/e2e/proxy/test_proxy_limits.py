"""The network's ceilings, the proxy's own bounds, and what happens when it fails."""

import concurrent.futures
import os
import re
import signal
import subprocess
import time

import pytest

from harness import (
    NS,
    AS_ROOT,
    REFUSED,
    REPOSITORY,
    TIMEOUT,
    child_named,
    cpu_ticks,
    events,
    listed,
    parse_report,
    status_of,
    succeeded,
    wait_for,
)
from lab import FAR, FAR_OTHER, SILENT_V6, sink
from proxy_memory import kibibytes, sanitized

ALLOWED = ["--allow-host", "svc.test"]


def under(box, ceiling, script):
    policy = box.policy(f"network: {{allowlist: [svc.test], ceilings: {{{ceiling}}}}}")
    result, report = box.reported(*box.python_command(script), flags=["--policy", policy])
    return succeeded(result).split(), {rule for _, rule in events(report)} - {"allowed"}


def paused(box, script, *flags, before=()):
    """Starts a script that prints a line and then reads one. Returns the run and its proxy, at that line."""
    command = box.command(*box.python_command(script), flags=[*ALLOWED, "--report", box.base / "report", *flags])
    process = box.start(*before, *command, stdin=subprocess.PIPE)
    assert process.stdout.readline(), process.communicate()
    return process, child_named(process.pid, "aa-proxy")


def test_max_connections_total(box, lab):
    server = lab.serve()
    script = f"for _ in range(4): print(exchange('svc.test', {server.port}, b'ok'))"
    assert under(box, "max_connections_total: 3", script) == (["ok"] * 3 + ["refused"], {"max_connections_total"})
    assert server.connections == 3
    assert under(box, "max_connections_total: 4", script) == (["ok"] * 4, set())


def test_max_concurrent_connections(box, lab):
    server = lab.serve()
    script = f"""
        held = [dial("svc.test", {server.port}) for _ in range(2)]
        print(exchange("svc.test", {server.port}, b"ok"))
        held[1].shutdown(socket.SHUT_WR), read_all(held[1])
        print(*{{exchange("svc.test", {server.port}, b"ok") for _ in range(50)}})"""
    assert under(box, "max_concurrent_connections: 2", script) == (["refused", "ok"], {"max_concurrent_connections"})
    assert server.connections == 52
    assert under(box, "max_concurrent_connections: 3", script) == (["ok", "ok"], set())


def test_max_connections_per_second(box, lab):
    server = lab.serve()
    script = f"""
        burst, address = [socket.socket() for _ in range(8)], socket.gethostbyname("svc.test")
        for connection in burst:
            connection.connect_ex((address, {server.port}))
        time.sleep(1.2)
        print(exchange("svc.test", {server.port}, b"ok"))"""
    assert under(box, "max_connections_per_second: 5", script) == (["ok"], {"max_connections_per_second"})
    assert server.connections == 5 + 1
    assert under(box, "max_connections_per_second: 8", script) == (["ok"], set())


@pytest.mark.parametrize("size", [1000, 3 << 20])
def test_max_egress_bytes_holds_across_connections_to_the_byte(box, lab, size):
    def sink_and_pour(connection, server):
        sink(connection, server)
        connection.sendall(bytes(2000))

    script = "for _ in range(3): print(len(exchange('svc.test', %d, bytes(%d))))"
    server = lab.serve(sink_and_pour)
    assert under(box, f"max_egress_bytes: {size + 7}", script % (server.port, size))[1] == {"max_egress_bytes"}
    assert (len(server.settled()), server.connections) == (size + 7, 2)
    assert under(box, f"max_egress_bytes: {size * 3}", script % (server.port, size)) == (["2000"] * 3, set())


def test_a_flood_of_names_is_bounded_and_cannot_hide_a_refusal(box, lab):
    server = lab.serve()
    lab.records["last.flood.test"] = [FAR]
    script = f"""
        first = socket.gethostbyname("svc.test")
        for index in range(17000):
            socket.gethostbyname(f"{{index}}.{{'a' * 60}}.flood.test")
        print(flush=True), input()
        for host in ("other.test", first, "svc.test", "last.flood.test"):
            print(exchange(host, {server.port}, b"ok"))
        for index in range(1100):
            exchange(f"{{index}}.denied.test", 1)"""
    process, proxy = paused(box, script, "--allow-host=*.flood.test")
    assert sanitized(box) or kibibytes(proxy, "VmRSS") < 8 << 10
    output, summary = process.communicate("\n")
    assert output.splitlines() == ["no such name", "refused", "ok", "ok"]
    report = parse_report((box.base / "report").read_text())
    assert len(events(report)) == 2048 and "--allow-host other.test" in summary
    assert int(report["network.unlisted_others"]) > 15000 and int(report["network.unlisted_refusals"]) >= 78


def test_running_out_of_descriptors_refuses_at_once_and_does_not_spin(box, lab):
    server = lab.serve()
    script = f"""
        held, outcomes = [socket.socket() for _ in range(50)], set()
        for connection in held:
            try:
                connection.settimeout(20), connection.connect(("{FAR}", {server.port})), connection.send(b"ok")
                outcomes.add(connection.recv(2).decode())
            except ConnectionError:
                outcomes.add("refused")
        print(flush=True), input()
        for connection in held:
            connection.close()
        for _ in range(100):
            time.sleep(0.1)
            if (last := exchange("svc.test", {server.port}, b"again")) == "again":
                break
        print(*sorted(outcomes), last)"""
    for limit in (70, 71):
        process, proxy = paused(box, script, f"--allow-host={FAR}", before=["prlimit", f"--nofile={limit}:{limit}"])
        before = cpu_ticks(proxy)
        time.sleep(0.3)
        assert cpu_ticks(proxy) - before <= 2
        assert process.communicate("\n")[0] == "ok refused again\n"


def test_the_proxy_is_confined(box, lab):
    process, proxy = paused(box, "print(flush=True), input()")
    status = status_of(proxy)
    assert (status["NoNewPrivs"], status["Seccomp"], int(status["CapPrm"], 16)) == ("1", "2", 0)
    assert "Permission denied" in box.bare("cat", f"/proc/{proxy}/environ").stderr
    assert box.bare("cat", f"/proc/{process.pid}/comm").stdout == "aasm\n"


def test_a_confined_proxy_can_do_only_its_job(box):
    confined = box.bare(box.prefix / "helpers/as_proxy", box.key, "confined").stdout.split()
    free = box.bare(box.prefix / "helpers/as_proxy", box.key).stdout.split()
    assert confined == ["tcp"] and free == ["hosts", "tcp", "read", "write", "unix", "fork", "signal"]


def test_when_the_proxy_dies_the_sandbox_has_no_network_and_the_report_says_so(box, lab):
    server, local = lab.serve(), lab.serve(address="127.0.0.1")
    script = f"""
        def attempts():
            for host, port in (("svc.test", {server.port}), ("{FAR}", {server.port}), ("localhost", {local.port})):
                yield exchange(host, port, b"ok")
        exchange("other.test", 1)
        before = list(attempts())
        print(flush=True), input()
        print(*before, *attempts(), sep=",")"""
    process, proxy = paused(box, script, "--host-port", local.port, "--allow-host", FAR, "--publish", lab.free_port())
    os.kill(proxy, signal.SIGKILL)
    wait_for(lambda: not child_named(process.pid, "aasm-netns"))
    output, summary = process.communicate("\n")
    assert (output, process.returncode) == ("ok,ok,ok,no such name,refused,refused\n", 0)
    assert (server.connections, local.connections) == (2, 1)
    report = parse_report((box.base / "report").read_text())
    assert (report["posture"], report["domain.network_egress.state"]) == ("degraded", "degraded")
    assert "died of signal 9" in listed(report, "shortfall", "detail")[0] and "no network" in summary
    assert ("other.test", "egress_allowlist") in events(report)


def test_fail_on_denial_does_not_pass_a_run_that_it_could_not_watch(box, lab):
    for kill, status in ((False, 0), (True, 123)):
        process, proxy = paused(box, "print(flush=True), input()", "--fail-on-denial")
        if kill:
            os.kill(proxy, signal.SIGKILL)
        process.communicate("\n")
        assert process.returncode == status


def test_a_stopped_supervisor_does_not_stop_the_network_or_lose_events(box, lab):
    script = """
        print(flush=True), input()
        print({exchange(f"{index}.test", 1) for index in range(900)}, flush=True)"""
    process, _ = paused(box, script)
    process.send_signal(signal.SIGSTOP)
    process.stdin.write("\n"), process.stdin.flush()
    assert process.stdout.readline() == "{'no such name'}\n"
    process.send_signal(signal.SIGCONT)
    process.communicate()
    assert len(events(parse_report((box.base / "report").read_text()))) == 900


def test_a_stopped_proxy_does_not_hold_up_the_end(box, lab):
    process, proxy = paused(box, "print(flush=True), input()")
    os.kill(proxy, signal.SIGSTOP)
    summary = process.communicate("\n", timeout=TIMEOUT)[1]
    assert process.returncode == 0 and "stopped answering" in summary and not os.path.exists(f"/proc/{proxy}")
    assert parse_report((box.base / "report").read_text())["posture"] == "degraded"


def test_a_host_that_never_answers_does_not_hold_up_the_end(box, lab):
    lab.records["svc.test"] = [SILENT_V6]
    result = box.run("curl", "-sm", "0.2", "svc.test", flags=ALLOWED)
    assert result.returncode == 28 and "the run ended before it answered" in result.stderr


@pytest.mark.parametrize("program", ["bin/aa-proxy", "libexec/aasm/aasm-netns"])
def test_a_missing_library_is_named_once(box, lab, program):
    box.host(f"cp -R {box.prefix}/bin {box.prefix}/libexec {box.outside}")
    box.aasm, damaged = box.outside / "bin/aasm", box.outside / program
    flags = ["--allow-host", FAR]
    succeeded(box.run("true", flags=flags))
    if b"libc.so.6" not in damaged.read_bytes():
        pytest.skip("it is linked statically")
    damaged.write_bytes(damaged.read_bytes().replace(b"libc.so.6", b"libQ.so.6"))
    refusal = box.refusal("--isolation-backend", NS, *flags)
    assert f"cannot load {damaged}" in refusal
    for output in (refusal, box.run("true", flags=flags).stderr, box.bare(box.aasm, "doctor").stderr):
        assert output.count("libQ.so.6") == 1


@pytest.mark.parametrize("program", ["bin/aa-proxy", "libexec/aasm/aasm-netns"])
@pytest.mark.parametrize("damage", ["rm", "cp /bin/false"])
def test_if_the_proxy_cannot_start_the_launch_refuses(box, lab, program, damage):
    server = lab.serve()
    box.host(f"cp -R {box.prefix}/bin {box.prefix}/libexec {box.outside}; {damage} {box.outside}/{program}")
    box.aasm = box.outside / "bin/aasm"
    box.use(NS)
    assert "the proxy cannot start" in box.refusal("--allow-host", FAR)
    assert "--fail-on-denial needs the proxy" in box.refusal("--fail-on-denial")
    assert box.plan("--allow-host", FAR)["posture"] == "refused" and box.ok("echo ran") == "ran\n"
    waived = ["--allow-host", FAR, "--allow-degraded=network_egress", "--allow-degraded=name_resolution"]
    result = box.python(f"print(exchange('{FAR}', {server.port}))", flags=waived)
    assert (result.stdout, server.connections) == ("refused\n", 0) and "degraded" in result.stderr


@pytest.mark.parametrize("victim", ["aasm-netns", "aa-proxy"])
def test_failing_any_system_call_of_the_network_never_opens_it(box, lab, victim):
    allowed, denied = lab.serve(sink), lab.serve(sink, FAR_OTHER)
    script = f"echo started; {box.probe} tcp {FAR} {allowed.port}; {box.probe} tcp {FAR_OTHER} {denied.port}"
    command = box.command("sh", "-c", script, flags=["--read", box.probe, "--allow-host", FAR])

    def run(index):
        injector = [box.prefix / "helpers/fail_call", victim, index]
        return box.bare(*injector, *command, env={"ASAN_OPTIONS": "detect_leaks=0"}, check_sanitizer=False)

    if run(0).returncode == 77:
        pytest.skip("the fault injector supports only x86_64")
    assert allowed.settled() == b"probe"
    messages = ""
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for start in range(1, 2000, 32):
            failed = [result for result in pool.map(run, range(start, start + 32)) if "failed " in result.stdout]
            for result in failed:
                assert ("started" in result.stdout) == (result.returncode != REFUSED), result.stdout
                messages += result.stderr
            if not failed:
                break
    at_launch = (REPOSITORY / "netns/setup/main.c").read_text().partition("extending_steps")[0]
    steps = re.findall(r'\{"([^"]+)", \w+, \w+\}', at_launch)
    steps.remove("close other interfaces with nftables")  # only in a container
    steps = (
        steps
        if victim == "aasm-netns"
        else ["read the settings", "confine itself: Landlock", "confine itself: seccomp"]
    )
    assert denied.connections == 0 and len(steps) >= 3 and [step for step in steps if step not in messages] == []


@pytest.mark.skipif(not AS_ROOT, reason="needs root")
@pytest.mark.parametrize("user", [[], ["--user", "61000"]], ids=["as-root", "as-a-user"])
def test_egress_under_root(box, lab, user):
    server = lab.serve()
    box.enter = lab.enter_as_root
    box.env["HOME"] = str(box.base)
    result = box.python(
        f"print(*(exchange(h, {server.port}, b'ok') for h in ('svc.test', '{FAR}')))", flags=[*ALLOWED, *user]
    )
    assert (result.stdout, server.connections) == ("ok refused\n", 1)
