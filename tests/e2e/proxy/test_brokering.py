"""Real clients use a brokered secret with no set-up, and mistakes in asking for one are named."""

import base64
import hashlib
import os
import shutil
import subprocess
import threading

import pytest

from api import Api, Handler
from harness import SECRET, child_named, listed, on_native_too, succeeded
from lab import FAR
from proxy_memory import kibibytes, sanitized

BOUND = ["--credential", "API_TOKEN@svc.test"]
BEARER = '-H "Authorization: Bearer $API_TOKEN"'
LARGE = os.urandom(24 << 20)


class Site(Handler):
    def on_events(self):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for index in range(3):
            self.wfile.write(b"8\r\ndata: %d\n\r\n" % index)
            if not self.server.heard.acquire(timeout=20):
                return
        self.wfile.write(b"0\r\n\r\n")

    def on_heard(self):
        self.server.heard.release()
        self.answer(b"")

    def on_large(self):
        self.answer(LARGE)

    def on_unchanged(self):
        self.send_response(304)
        self.send_header("Content-Length", "5")
        self.end_headers()

    def on_unframed(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nto the end")
        self.close_connection = True
        if "cut" not in self.path:
            self.connection.unwrap()

    def read_frame(self):
        head = self.rfile.read(6)
        return bytes(byte ^ head[2 + i % 4] for i, byte in enumerate(self.rfile.read(head[1] & 127)))

    def on_socket(self):
        self.switch()
        text = self.read_frame()
        self.wfile.write(bytes([0x81, len(text)]) + text.upper())
        # The client's Close frame is answered: hanging up before it comes can fail the client's write.
        status = self.read_frame()
        self.wfile.write(bytes([0x88, len(status)]) + status)

    def on_repo(self):
        file = self.server.root / self.path[1:].split("?")[0]
        if not self.headers["Authorization"]:
            self.answer(b"", 401, WWW_Authenticate='Basic realm="git"')
        else:
            self.answer(*([file.read_bytes()] if file.is_file() else [b"", 404]))


@pytest.fixture
def api(box, lab):
    return Api(box, lab, Site)


CLIENTS = {
    "curl": f"curl -fsS {BEARER} URL",
    "curl with no environment": f"env -i curl -fsS {BEARER} URL",
    "python": """/usr/bin/python3 -c '
import os, ssl, urllib.request as web
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
request = web.Request("URL", headers={"Authorization": "Bearer " + os.environ["API_TOKEN"]})
print(web.urlopen(request, context=context).read().decode(), end="")'""",
    "node": """node -e 'fetch("URL", {headers: {authorization: "Bearer " + process.env.API_TOKEN}})
        .then(reply => reply.text()).then(text => process.stdout.write(text))'""",
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_trusts_the_runs_authority(box, api, needs, client):
    needs(client.split()[0].replace("python", "python3"))
    result = box.run("sh", "-ec", CLIENTS[client].replace("URL", api.url), flags=BOUND)
    assert (succeeded(result), result.stderr, api.header()) == ("served\n", "", [f"Bearer {SECRET}"])


@pytest.mark.parametrize("store", ["covered", "named"])
@pytest.mark.slow
def test_java(box, api, needs, store):
    needs("javac")
    box.write(
        "Get.java",
        """import java.net.http.*;
        class Get { public static void main(String[] urls) throws Exception {
            for (String url : urls) System.out.print(HttpClient.newHttpClient().send(HttpRequest.newBuilder(
                java.net.URI.create(url)).header("x-api-key", System.getenv("API_TOKEN")).build(),
                HttpResponse.BodyHandlers.ofString()).body()); } }""",
    )
    env = {"JAVA_HOME": "/opt/another"} if store == "named" else {}
    urls = [api.url, f"https://other.test:{api.port}"]
    result = box.run("java", "Get.java", *urls, flags=[*BOUND, "--allow-host=other.test"], env=env)
    assert succeeded(result) == "served\n" * 2 and [key == SECRET for key in api.header("x-api-key")] == [True, False]
    assert ("JAVA_TOOL_OPTIONS" in result.stderr) == (store == "named")


@on_native_too
def test_git_clones_with_the_placeholder_as_its_password(box, api):
    api.root = box.outside
    box.host(f"git init -q; git commit -q --allow-empty -m first; git clone -q --bare . {box.outside}/repo")
    box.host(f"git -C {box.outside}/repo update-server-info")
    script = f"git clone -q https://me:$API_TOKEN@svc.test:{api.port}/repo copy; git -C copy log --format=%s"
    assert box.ok(script, flags=BOUND) == "first\n"
    assert base64.b64decode(api.header()[-1][6:]).decode() == f"me:{SECRET}"


@pytest.mark.parametrize("host", ["svc.test", "a.b.svc.test", FAR])
def test_strict_verification_accepts_the_chain(box, lab, host):
    lab.records[host] = [FAR]
    api = Api(box, lab, names=f"{'IP' if host == FAR else 'DNS'}:{host}")
    script = f"""openssl s_client -connect {host}:{api.port} </dev/null 2>/dev/null >leaf.pem
        openssl verify -x509_strict -purpose sslserver -CAfile $NODE_EXTRA_CA_CERTS leaf.pem
        openssl x509 -noout -issuer -in leaf.pem; curl -fsS {BEARER} https://{host}:{api.port}"""
    output = box.ok(script, flags=["--credential", "API_TOKEN@" + host.replace("a.b.", "*.")])
    assert "leaf.pem: OK" in output and "aasm" in output and api.got(SECRET)


def test_bodies_of_every_framing_share_one_connection(box, api):
    upload = box.write("upload", LARGE[: 3 << 20])
    steps = [
        f"-H 'Expect: 100-continue' --expect100-timeout 30 -T upload {api.url}/sized",
        f"-T - {api.url}/chunked",
        f"-I -o /dev/null {api.url}/large",
        f"{api.url}/unchanged",
        f"-o download {api.url}/large",
        api.url,
    ]
    script = "curl " + " --next ".join(f"-fsS {BEARER} {step}" for step in steps) + " <upload"
    assert box.ok(script, flags=BOUND) == "served\n" * 3
    assert [request.body for request in api.requests[:2]] == [upload.read_bytes()] * 2
    assert (box.project / "download").read_bytes() == LARGE
    assert api.header() == [f"Bearer {SECRET}"] * len(steps) and api.server.connections == 1


@on_native_too
def test_each_event_of_a_stream_arrives_before_the_next_is_sent(box, api):
    api.heard = threading.Semaphore(0)
    script = f"curl -fsSN {api.url}/events | while read line; do echo $line; curl -fsS {api.url}/heard; done"
    assert box.ok(script, flags=BOUND) == "data: 0\ndata: 1\ndata: 2\n"


@on_native_too
def test_a_websocket(box, api):
    script = f"""import asyncio, os, websockets
async def main():
    headers = {{"Authorization": os.environ["API_TOKEN"]}}
    name = "additional_headers" if int(websockets.__version__.split(".")[0]) >= 14 else "extra_headers"
    async with websockets.connect("wss://svc.test:{api.port}/socket", **{{name: headers}}) as peer:
        await peer.send("hello")
        print(await peer.recv())
    print(peer.close_code)
asyncio.run(main())"""
    assert succeeded(box.run("/usr/bin/python3", "-c", script, flags=BOUND)) == "HELLO\n1000\n"
    assert api.header() == [SECRET]


def test_a_reply_that_is_cut_off_is_not_passed_off_as_whole(box, api):
    script = f"""
        for path in (b"/unframed", b"/unframed/cut"):
            connection = secure("svc.test", {api.port}, strict=True)
            connection.sendall(b"GET %s HTTP/1.0\\r\\n\\r\\n" % path)
            try:
                print(read_all(connection).split(b"\\n")[-1].decode())
            except OSError:
                print("cut off")"""
    assert succeeded(box.python(script, flags=BOUND)) == "to the end\ncut off\n"


def test_a_slow_reader_costs_the_proxy_no_memory(box, api):
    script = f"""
        import hashlib
        def get(path):
            connection = secure("svc.test", {api.port})
            connection.sendall(b"GET %s HTTP/1.0\\r\\n\\r\\n" % path)
            return connection
        read_all(get(b"/")), print(flush=True), input()
        slow = get(b"/large")
        time.sleep(0.5)
        print(hashlib.sha256(read_all(slow).partition(b"\\r\\n\\r\\n")[2]).hexdigest(), flush=True), input()"""
    run = box.start(*box.command(*box.python_command(script), flags=BOUND), stdin=subprocess.PIPE)
    assert run.stdout.readline()
    proxy = child_named(run.pid, "aa-proxy")
    before = kibibytes(proxy, "VmHWM")
    print(file=run.stdin, flush=True)
    assert run.stdout.readline().strip() == hashlib.sha256(LARGE).hexdigest()
    assert sanitized(box) or kibibytes(proxy, "VmHWM") - before < 1024


def test_by_connect_and_through_a_corporate_proxy(box, lab, api, needs):
    needs("tinyproxy")
    port = lab.free_port()
    lab.daemon(box, port, "tinyproxy", "-d", "-c", box.write(box.base / "conf", f"Listen 127.0.0.1\nPort {port}\n"))
    script = f"curl -fsS {BEARER} {api.url}; curl -fsS -x 198.18.0.1:8899 {BEARER} {api.url}"
    box.ok(script, flags=BOUND, env={"HTTPS_PROXY": f"http://127.0.0.1:{port}"})
    assert api.header() == [f"Bearer {SECRET}"] * 2


def test_another_protocol_to_a_bound_host_passes_untouched(box, lab, api):
    script = f"print(exchange('svc.test', {lab.serve().port}, b'SSH-2.0-x\\r\\n').strip())"
    assert succeeded(box.python(script, flags=BOUND)) == "SSH-2.0-x\n"


def test_a_client_that_cannot_be_served_is_told_why(box, api):
    pinned = f"-verify_return_error -no-CApath -no-CAstore -CAfile {shutil.copy(api.pki / 'ca.pem', box.project)}"
    for options in (pinned, "-alpn imap"):
        result = box.sh(f"openssl s_client {options} -connect svc.test:{api.port} </dev/null", flags=BOUND)
        assert result.returncode and "has to trust $SSL_CERT_FILE, and speak HTTP" in result.stderr


def test_the_trust_files_do_not_count_against_max_tmp_bytes(box, api):
    script = f"head -c 40000 /dev/zero >/tmp/fits; curl -fsS {api.url}; ! head -c 40000 /dev/zero >/tmp/over"
    assert box.ok(script, flags=[*BOUND, "--max-tmp-bytes=80K"]) == "served\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_files_as_people_save_them(box, api, encoding):
    key = box.write(box.outside / "key", "saved-dummy\r\n".encode(encoding))
    roots = box.write(box.outside / "roots", (api.pki / "ca.pem").read_text().replace("\n", "\r\n").encode(encoding))
    env = {"API_TOKEN": None, "API_TOKEN_FILE": str(key), "SSL_CERT_FILE": str(roots)}
    box.ok(f"curl -fsS {BEARER} {api.url}", flags=BOUND, env=env)
    assert api.header() == ["Bearer saved-dummy"]


def test_a_secret_can_come_through_a_pipe(box, api):
    command = box.command("sh", "-c", f"curl -fsS {BEARER} {api.url}", flags=["--credential=API_TOKEN@svc.test"])
    succeeded(box.bare("bash", "-c", 'unset API_TOKEN; API_TOKEN_FILE=<(echo piped-dummy) "$@"', "bash", *command))
    assert api.header() == ["Bearer piped-dummy"]


@pytest.mark.parametrize(
    "flags, env, message",
    [
        (BOUND, {"API_TOKEN": None}, "API_TOKEN is not set; export it, or name a file that holds it in API_TOKEN_FILE"),
        (BOUND, {"API_TOKEN": ""}, "API_TOKEN is not set"),
        (BOUND, {"API_TOKEN": f"{SECRET}\r\nX: y"}, "one line of printable ASCII"),
        (BOUND, {"API_TOKEN": SECRET * 1000}, "longer than 8192 bytes"),
        (BOUND, {"API_TOKEN": None, "API_TOKEN_FILE": "/absent"}, "from /absent: No such file"),
        (BOUND, {"API_TOKEN": None, "API_TOKEN_FILE": "/dev/zero"}, "too large"),
        (BOUND, {"SSL_CERT_FILE": "/absent"}, "cannot read $SSL_CERT_FILE"),
        (BOUND, {"SSL_CERT_FILE": "/etc/passwd"}, "holds no PEM certificate"),
        ([*BOUND, "--env=COPY"], {"COPY": f"Bearer {SECRET}"}, "$COPY holds it too"),
        ([*BOUND, "--env=API_TOKEN=x"], {}, "cannot be set as well"),
        ([*BOUND, "--no-proxy"], {}, "drop --no-proxy"),
        ([*BOUND, "--isolation=none"], {}, "cannot honour credentials.brokered"),
        (["--credential=API_TOKEN@*"], {}, "offer the secret to anyone"),
        (["--credential=API_TOKEN@10.0.0.0/8"], {}, "offer the secret to anyone"),
        (["--credential=PATH@svc.test"], {}, "PATH is no secret"),
    ],
    ids=range(15),
)
def test_a_refusal_names_the_cause_and_never_the_secret(box, flags, env, message):
    refusal = box.refusal(*flags, env=env)
    assert message in refusal and SECRET not in refusal


def test_the_secret_in_an_argument_or_behind_a_planted_link_refuses(box):
    assert "arguments hold it" in box.run("echo", f"Bearer {SECRET}", flags=BOUND).stderr
    box.ok(f"ln -s {box.key} key")
    assert "symlink in a writable grant" in box.refusal(*BOUND, env={"API_TOKEN": None, "API_TOKEN_FILE": "key"})


def test_a_run_cannot_change_whom_the_next_one_trusts(box, api):
    roots = box.write("roots.pem", (api.pki / "ca.pem").read_text())
    before, script = roots.read_text(), "echo started; echo planted >>roots.pem"
    assert box.sh(script, flags=BOUND, env={"SSL_CERT_FILE": str(roots)}).stdout == "started\n"
    assert roots.read_text() == before
    box.discard()
    box.ok(script, flags=BOUND)
    assert roots.read_text() == before + "planted\n"


def test_a_binding_never_gets_past_a_broader_tier(box):
    command = box.command("true", flags=BOUND)
    for text in ("network: {allowlist: [a.test]}", "credentials: {brokered: []}", "network: {denylist: [svc.test]}"):
        assert "is forbidden by /etc/aasm/policy.yaml" in box.with_system_policy(text, command).stderr
    succeeded(box.with_system_policy("network: {allowlist: ['*.test']}", command))
    bound = box.policy("credentials: {brokered: [{env: API_TOKEN, hosts: [svc.test]}]}")
    result = box.with_system_policy("network: {allowlist: [a.test]}", box.command("true", flags=["--policy", bound]))
    assert "the network rules do not allow svc.test" in result.stderr


def test_an_optional_secret_may_be_missing_unless_the_broker_is_required(box):
    text = "credentials:\n  brokered: [{env: ABSENT, hosts: [svc.test], optional: true}]\n"
    report = box.plan("--policy", box.policy(text))
    assert (report["posture"], listed(report, "credential.brokered")) == ("ready", [])
    required = box.policy(text + "  posture: broker_required")
    assert "no secret is brokered" in box.refusal("--policy", required)
    assert listed(box.plan("--policy", required, env={"ABSENT": "x"}), "credential.brokered") == ["ABSENT"]


def test_without_its_tls_program_the_launch_refuses_or_goes_without_the_secret(box, prefix):
    copy = shutil.copytree(prefix, box.base / "prefix", ignore=shutil.ignore_patterns("aa-proxy-tls", "helpers"))
    box.aasm = copy / "bin/aasm"
    assert "credentials.brokered: the proxy cannot start" in box.refusal(*BOUND)
    result, report = box.reported("env", flags=[*BOUND, "--allow-degraded=credential"])
    assert "API_TOKEN" not in succeeded(result) and report["posture"] == "degraded"
    assert "API_TOKEN" in listed(report, "credential.removed") and not listed(report, "credential.brokered")
