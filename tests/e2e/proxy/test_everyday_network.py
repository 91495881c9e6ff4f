"""Real clients reach real servers, with no proxy settings."""

import importlib.util
import os
import signal
import socket
import struct
import subprocess
import time
import zipfile

import pytest

from harness import REFUSED, child_named, cpu_ticks, on_native_too, processes_with, succeeded, wait_for
from lab import FAR, FAR_V6, OWN, SILENT_V6, UNROUTED_V6, read_all, sink, web

PINNED = ["--add-host", "svc.test:127.0.0.1", "--allow-host", "svc.test"]
ALLOWED = ["--allow-host", "svc.test"]


@pytest.fixture
def nginx(box, lab, needs, certificate):
    """Serves the project's `site`, on the ports that it returns: plain, and TLS."""
    needs("nginx")
    plain, secure, site = lab.free_port(), lab.free_port(), box.write("site/index.html", "served\n").parent
    temporary = "".join(f"{kind}_temp_path {box.outside};" for kind in "client_body proxy fastcgi uwsgi scgi".split())
    config = f"""daemon off; master_process off; pid {box.outside}/pid; events {{}}
        http {{ {temporary} access_log off; server {{ listen 127.0.0.1:{plain}; listen 127.0.0.1:{secure} ssl http2;
            ssl_certificate {certificate}; ssl_certificate_key {certificate}; root {site}; dav_methods PUT;
            client_max_body_size 0; }} }}"""
    lab.daemon(box, secure, "/usr/sbin/nginx", "-e", "stderr", "-c", box.write(box.base / "nginx.conf", config))
    return plain, secure


@on_native_too
def test_curl(box, nginx):
    plain, secure = nginx
    upload = box.write("upload", os.urandom(3 << 20))
    script = f"""curl -fsS http://svc.test:{plain} http://svc.test:{plain}
        curl -fsS --cacert cert.pem --http2 https://svc.test:{secure}
        curl -fsS -T upload http://svc.test:{plain}/sized -T - http://svc.test:{plain}/chunked <upload
        curl -fsS --cacert cert.pem https://svc.test:{secure}/sized | cmp - upload"""
    result = box.run("sh", "-ec", script, flags=PINNED)
    assert (succeeded(result), result.stderr) == ("served\n" * 3, "")
    assert (box.project / "site/chunked").read_bytes() == upload.read_bytes()


@on_native_too
def test_node_fetch(box, nginx, needs):
    needs("node")
    script = "fetch(process.argv[1]).then(r => r.text()).then(t => process.stdout.write(t))"
    command = ["node", "-e", script, f"https://svc.test:{nginx[1]}"]
    result = box.run(*command, flags=[*PINNED, "--env", "NODE_EXTRA_CA_CERTS=cert.pem"])
    assert (succeeded(result), result.stderr) == ("served\n", "")


@on_native_too
@pytest.mark.slow
def test_java_http_client(box, nginx, needs):
    needs("java", "javac", "keytool")
    box.write(
        "Get.java",
        """import java.net.http.*;
        class Get { public static void main(String[] urls) throws Exception {
            for (String url : urls) System.out.print(HttpClient.newHttpClient().send(
                HttpRequest.newBuilder(java.net.URI.create(url)).build(), HttpResponse.BodyHandlers.ofString()).body());
        } }""",
    )
    box.host("openssl x509 -in cert.pem | keytool -import -noprompt -keystore trust -storetype jks -storepass secret")
    urls = [f"http://svc.test:{nginx[0]}/", f"https://svc.test:{nginx[1]}/"]
    result = box.run("java", "-Djavax.net.ssl.trustStore=trust", "Get.java", *urls, flags=PINNED)
    assert (succeeded(result), result.stderr) == ("served\n" * 2, "")


@on_native_too
@pytest.mark.slow
def test_pip_installs_from_an_index(box, nginx):
    box.write("site/simple/demo/index.html", '<a href="demo-1.0-py3-none-any.whl">demo-1.0-py3-none-any.whl</a>')
    with zipfile.ZipFile(box.project / "site/simple/demo/demo-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("demo.py", "print('installed')")
        wheel.writestr("demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
        wheel.writestr("demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("demo-1.0.dist-info/RECORD", "")
    script = f"""/usr/bin/python3 -m venv venv
        venv/bin/pip -q --disable-pip-version-check install --cert cert.pem -i https://svc.test:{nginx[1]}/simple demo
        venv/bin/python -m demo"""
    assert box.ok(script, flags=PINNED) == "installed\n"


def test_git_over_ssh(box, lab, needs):
    needs("sshd")
    port = lab.free_port()
    box.host(
        f"""ssh-keygen -qt ed25519 -N '' -f key; ssh-keygen -qt ed25519 -N '' -f {box.outside}/host_key
        git init -q -b main {box.outside}/remote; git -C {box.outside}/remote commit -q --allow-empty -m 'from afar'
        git init -q; git remote add origin ssh://tester@svc.test:{port}{box.outside}/remote"""
    )
    config = f"""ListenAddress 127.0.0.1:{port}\nHostKey {box.outside}/host_key\nStrictModes no\nPidFile none
        AuthorizedKeysFile {box.project}/key.pub"""
    lab.daemon(box, port, "/usr/sbin/sshd", "-Def", box.write(box.base / "sshd_config", config))
    ssh = [
        "--env",
        "GIT_SSH_COMMAND=ssh -i key -o StrictHostKeyChecking=no -o UserKnownHostsFile=hosts -o LogLevel=error",
    ]
    denied = box.run("git", "fetch", flags=[*ssh, "--allow-host", "other.test"])
    assert denied.returncode and "--allow-host svc.test" in denied.stderr
    result = box.run("git", "fetch", "-q", flags=[*ssh, *PINNED])
    assert (result.returncode, result.stderr) == (0, "")
    assert box.host("git log --format=%s origin/main") == "from afar\n"


@on_native_too
def test_a_websocket(box, lab, missing):
    if not importlib.util.find_spec("websockets"):
        missing("python3-websockets")
    port = lab.free_port()
    server = f"""if True:
        import asyncio, websockets
        async def shout(peer, *path):
            async for message in peer:
                await peer.send(message.upper())
        async def main():
            async with websockets.serve(shout, "127.0.0.1", {port}):
                await asyncio.Future()
        asyncio.run(main())"""
    lab.daemon(box, port, "/usr/bin/python3", "-c", server)
    client = f"""
        import site
        site.main()
        import asyncio, websockets
        async def main():
            async with websockets.connect("ws://svc.test:{port}") as peer:
                for word in ("one", "two"):
                    await peer.send(word)
                    print(await peer.recv())
        asyncio.run(main())"""
    assert succeeded(box.python(client, flags=PINNED)) == "ONE\nTWO\n"


def test_neither_side_has_to_speak_first_or_finish_a_line(box, lab):
    greeter, mirror = lab.serve(lambda connection, _: connection.sendall(b"220 ready")), lab.serve()
    script = f"""
        print(dial("svc.test", {greeter.port}).recv(100).decode())
        connection = dial("svc.test", {mirror.port})
        for piece in (b"GET", b" key", b"\\r\\n", b"more"):
            connection.send(piece)
            assert connection.recv(100) == piece"""
    assert succeeded(box.python(script, flags=ALLOWED)) == "220 ready\n"


@pytest.mark.parametrize("transport", ["+notcp", "+tcp"])
def test_dns(box, lab, needs, transport):
    needs("dig")
    result = box.sh(
        f"for q in 'svc.test A' 'svc.test AAAA' 'svc.test MX' 'other.test A' '-x {FAR}'; do "
        f"dig {transport} +noall +comments +answer $q | grep -oE 'status: [A-Z]+|198\\.[.0-9]+'; done",
        flags=ALLOWED,
    )
    assert result.stdout.replace("status: ", "").split() == [
        "NOERROR",
        "198.18.1.0",
        *["NOERROR"] * 2,
        *["NXDOMAIN"] * 2,
    ]
    assert result.stderr.count("refused") == 1
    assert lab.queries == [], "names are resolved only on connect"


@pytest.mark.parametrize("grant", ["/", "/etc"])
def test_names_resolve_when_the_hosts_resolver_settings_are_granted(box, lab, grant):
    server = lab.serve(web)
    assert int(box.ok(f"curl -fsS svc.test:{server.port}", flags=[*ALLOWED, "--read", grant])) == server.port


@pytest.mark.parametrize("first", [FAR_V6, SILENT_V6, UNROUTED_V6], ids=["refuses", "silent", "no-route"])
def test_a_dead_ipv6_address_falls_back_to_ipv4(box, lab, first):
    server = lab.serve(web)
    lab.records["svc.test"] = [first, FAR]
    assert int(box.ok(f"curl -fsSm 10 svc.test:{server.port}", flags=ALLOWED)) == server.port


def test_a_slow_address_is_not_given_up_for_others_that_fail(box, lab):
    with lab.socket(FAR) as listener:
        # With its queue full, the server drops the first SYN, and the second comes after a second.
        listener.listen(0)
        port = listener.getsockname()[1]
        lab.records["svc.test"] = [FAR, *[UNROUTED_V6] * 6]
        script = f"""
            first = dial("svc.test", {port})
            time.sleep(0.2)
            print(flush=True)
            print(exchange("svc.test", {port}))"""
        process = box.start(*box.command(*box.python_command(script), flags=ALLOWED))
        process.stdout.readline()
        time.sleep(0.5)
        listener.settimeout(10)
        for _ in range(2):
            with listener.accept()[0] as connection:
                connection.send(b"reached")
        assert process.communicate()[0] == "reached\n"


def test_a_host_that_has_only_ipv6_is_reached(box, lab):
    server = lab.serve(web, FAR_V6)
    lab.records["svc.test"] = [FAR_V6]
    assert int(box.ok(f"curl -fsS svc.test:{server.port}", flags=ALLOWED)) == server.port


def test_a_server_that_is_down_is_named_when_the_program_fails(box, lab):
    result = box.run("curl", "-s", "svc.test:1", "absent.test", flags=[*ALLOWED, "--allow-host=absent.test"])
    assert result.stderr.splitlines() == [
        "aasm: could not reach svc.test:1: Connection refused",
        "aasm: could not reach absent.test:80: the name has no address",
    ]
    assert box.sh("curl -s svc.test:1; true", flags=ALLOWED).stderr == ""


def test_the_summary_is_short_and_can_be_silenced(box, lab):
    script = "curl -s 'h[1-20].test'; true"
    lines = box.sh(script, flags=ALLOWED).stderr.splitlines()
    assert len(lines) == 6 and lines[-1].startswith("aasm: and 15 more")
    assert box.sh(script, flags=[*ALLOWED, "--quiet"]).stderr == ""


@pytest.mark.parametrize("inside", ["127.0.0.1", "::1"])
def test_a_published_server_answers_on_the_hosts_loopback_alone(box, lab, inside):
    port = lab.free_port()
    box.write("index.html", "inside")
    server = ["/usr/bin/python3", "-um", "http.server", "-b", inside, 80]
    process = box.start(*box.command(*server, flags=["--publish", f"{port}:80"]))
    assert process.stdout.readline().startswith("Serving")
    for address in ("127.0.0.1", "::1"):
        with lab.connect(port, address) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert read_all(connection).endswith(b"inside")
    with pytest.raises(ConnectionRefusedError):
        lab.connect(port, OWN)
    assert f"--publish {port % 10000 + 10000}:80" in box.refusal("--publish", f"{port}:80")
    process.terminate()
    process.wait()
    assert not lab.is_listening(port)
    assert box.run("true", flags=["--publish", f"{port}:80"]).returncode == 0


@on_native_too
def test_only_the_host_port_that_is_given_answers(box, lab):
    given, other = lab.serve(address="127.0.0.1"), lab.serve(address="127.0.0.1")
    script = f"""
        for host in ("localhost", "127.0.0.1", "::1"):
            print(exchange(host, {given.port}, b"hello"), exchange(host, {other.port}, b"hello"))"""
    assert succeeded(box.python(script, flags=["--host-port", given.port])) == "hello refused\n" * 3
    assert (given.connections, other.connections) == (3, 0)
    assert "both a host port and published" in box.refusal("--host-port", 3000, "--publish", 3000)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_allowing_loopback_points_to_host_port(box, lab, host):
    assert "use --host-port 8080" in box.run("curl", f"{host}:8080", flags=["--allow-host", f"{host}:8080"]).stderr


@on_native_too
def test_servers_in_the_sandbox_work_beside_the_proxy(box, lab):
    script = """
        for port in (8899, 3128, 0):
            server = socket.create_server(("", port))
            dial("localhost", server.getsockname()[1]).send(b"local")
            print(server.accept()[0].recv(10).decode())"""
    assert succeeded(box.python(script, flags=ALLOWED)) == "local\n" * 3


@on_native_too
def test_a_half_close_loses_no_bytes_either_way(box, lab):
    def answer_after_the_end(connection, _):
        connection.sendall(read_all(connection)[::-1])

    def finish_first(connection, server):
        connection.shutdown(socket.SHUT_WR)
        sink(connection, server)

    late, early = lab.serve(answer_after_the_end), lab.serve(finish_first)
    data = box.write("data", b"\0" + os.urandom(20 << 20)).read_bytes()
    script = f"""
        data = open("data", "rb").read()
        assert exchange("svc.test", {late.port}, data).encode("latin-1") == data[::-1]
        connection = dial("svc.test", {early.port})
        assert connection.recv(1) == b""
        connection.sendall(data)"""
    succeeded(box.python(script, flags=ALLOWED))
    assert early.settled() == data, "also what was still on its way when the program exited"


def test_slow_readers_each_get_their_own_bytes(box, lab):
    def pour(connection, _):
        connection.sendall(connection.recv(1) * (6 << 20))

    server = lab.serve(pour)
    script = f"""
        connections = [dial("svc.test", {server.port}) for _ in range(24)]
        for index, connection in enumerate(connections):
            connection.send(bytes([128 + index]))
        time.sleep(0.3)
        for connection in connections[::3]:
            connection.close()
        for index, connection in reversed(list(enumerate(connections))):
            assert index % 3 == 0 or read_all(connection) == bytes([128 + index]) * (6 << 20)"""
    succeeded(box.python(script, flags=ALLOWED))


@on_native_too
def test_a_servers_reset_is_not_passed_off_as_a_clean_end(box, lab):
    def answer_and_reset(connection, _):
        connection.recv(1)
        connection.sendall(b"partial")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    script = f"""
        connection = dial("svc.test", {lab.serve(answer_and_reset).port})
        connection.send(b"?")
        print(connection.recv(7).decode())
        connection.recv(1)"""
    result = box.python(script, flags=ALLOWED)
    assert result.stdout == "partial\n" and "ConnectionResetError" in result.stderr


def test_a_client_killed_mid_transfer_leaves_the_proxy_idle(box, lab):
    def pour(connection, _):
        while True:
            connection.sendall(bytes(1 << 20))

    server = lab.serve(pour)
    script = f"""
        if not os.fork():
            dial("svc.test", {server.port}).recv(1), os.kill(os.getpid(), signal.SIGKILL)
        os.wait(), print(flush=True), input()"""
    process = box.start(*box.command(*box.python_command(script), flags=ALLOWED), stdin=subprocess.PIPE)
    process.stdout.readline()
    wait_for(lambda: server.finished == 1)
    proxy = child_named(process.pid, "aa-proxy")
    before = cpu_ticks(proxy)
    time.sleep(0.5)
    assert cpu_ticks(proxy) - before <= 2


def test_nothing_appears_in_the_hosts_network_and_nothing_is_left(box, lab):
    list_network = "ip -o link; ip -o addr | cut -d' ' -f1-8; ip route show table all; ip rule; ss -Hltun"
    before = box.host(list_network)
    for ending in (signal.SIGTERM, signal.SIGKILL):
        process = box.start(*box.command("sh", "-c", "echo; exec sleep 60", flags=ALLOWED))
        process.stdout.readline()
        proxy = child_named(process.pid, "aa-proxy")
        assert box.host(list_network) == before
        process.send_signal(ending)
        process.communicate()
        wait_for(lambda: proxy not in processes_with("aa-proxy"))


def test_many_runs_at_once_each_have_their_own_network(box, lab):
    server = lab.serve(web)
    flags = [["--allow-host", "svc.test" if index % 2 else "other.test"] for index in range(32)]
    runs = [box.start(*box.command("curl", "-s", f"svc.test:{server.port}", flags=each)) for each in flags]
    assert [run.wait() for run in runs] == [6, 0] * 16


def test_a_kernel_without_nftables_falls_back_to_proxy_variables(box, lab):
    server, without = lab.serve(web), [box.prefix / "helpers/pretend", "no-nftables"]
    script = f"curl -s svc.test:{server.port}; curl -sp svc.test:{server.port}; curl -sf other.test:{server.port}"
    script += f"; curl -s --noproxy '*' {FAR}:{server.port}"
    saved = box.base / "report"
    result = box.bare(*without, *box.command("sh", "-c", script, flags=[*ALLOWED, "--report", saved]))
    assert result.returncode != REFUSED and result.stdout.split() == [str(server.port)] * 2 and server.connections == 2
    assert "--allow-host other.test" in result.stderr and "honour HTTPS_PROXY" in result.stderr
    assert "network.mode=proxy_variables" in saved.read_text() and "nft_tproxy" in saved.read_text()
    assert "nft_tproxy" in box.bare(*without, box.aasm, "doctor").stdout
