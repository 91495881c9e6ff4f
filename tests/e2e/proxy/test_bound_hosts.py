"""A bound host takes only our credential, and cannot show it to the job."""

import base64
import gzip
import json
import subprocess
import threading
import zlib

import pytest

from api import Handler
from harness import SECRET, child_named, events, listed, on_native_too, succeeded
from http2 import Http2Api
from proxy_memory import kibibytes, sanitized

BOUND = ["--credential", "API_TOKEN@svc.test"]
BEARER = '-H "Authorization: Bearer $API_TOKEN"'
THEIR_TOKEN = "the-token-of-another-account"
MASK = "*" * len(SECRET)
on_both_versions = pytest.mark.parametrize("curl", ["curl -sS --http1.1", "curl -sS --http2"], ids=["1.1", "2"])


def echo(request):
    sent = request.headers["Authorization"] or ""
    fields, body = [("x-echo", sent)], f"<{sent}>".encode()
    if request.path == "/login":
        fields += [("set-cookie", "session=issued; Secure"), ("content-type", "application/json")]
        body = b'{"access_token": "issued-token"}'
    if request.path in ("/gzip", "/deflate"):
        fields.append(("content-encoding", request.path[1:]))
        body = {"/gzip": gzip, "/deflate": zlib}[request.path].compress(body)
    return fields, body


class Site(Handler):
    def answer(self):
        fields, body = echo(self)
        super().answer(body, **dict(fields))

    def on_events(self):
        """Each is compressed and flushed, and sent a byte at a time."""
        compressor = zlib.compressobj(wbits=31)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n")
        for index in range(3):
            event = f"data: {index} {self.headers['Authorization']}\n".encode()
            for byte in compressor.compress(event) + compressor.flush(zlib.Z_SYNC_FLUSH):
                self.wfile.write(b"1\r\n%c\r\n" % byte)
            if not self.server.heard.acquire(timeout=20):
                return
        end = compressor.flush()
        self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(end), end))

    def on_heard(self):
        self.server.heard.release()
        super().answer(b"")

    def on_repeat(self):
        fields = {"Set_Cookie": f"session={THEIR_TOKEN}", "Content_Type": "application/json"}
        super().answer(json.dumps({"token": THEIR_TOKEN}).encode(), **fields)

    def on_letters(self):
        """More than the proxy's buffers hold, with no place at which a word ends."""
        super().answer(gzip.compress(b"a" * (40 << 20), 0), Content_Encoding="gzip")

    def on_zeros(self):
        super().answer(gzip.compress(bytes(1 << 20)) * 200 + gzip.compress(SECRET.encode()), Content_Encoding="gzip")


@pytest.fixture
def api(box, lab):
    return Http2Api(box, lab, Site, reply=echo)


@on_native_too
@on_both_versions
def test_an_echo_is_masked(box, api, curl):
    script = f"""for path in plain gzip deflate; do {curl} -i --compressed {BEARER} {api.url}/$path; done
        {curl} -i {BEARER} {api.url}/gzip; {curl} -i -u "me:$API_TOKEN" {api.url}"""
    output = box.ok(script, flags=BOUND)
    basic = base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert api.header() == [f"Bearer {SECRET}"] * 4 + [f"Basic {basic}"]
    assert output.count(f"<Bearer {MASK}>") == output.count(f"x-echo: Bearer {MASK}") == 4
    assert output.count("Basic bWU6****") == 2 and SECRET[-6:] not in output and basic[8:16] not in output


def test_a_compressed_stream_of_events_is_masked_and_not_delayed(box, api):
    api.heard = threading.Semaphore(0)
    script = f"""curl -fsSN --http1.1 --compressed {BEARER} {api.url}/events |
        while read -r line; do echo "$line"; curl -fsS --http1.1 {api.url}/heard; done"""
    assert box.ok(script, flags=BOUND) == "".join(f"data: {i} Bearer {MASK}\n" for i in range(3))


def test_a_body_that_expands_a_thousandfold_is_not_held(box, api):
    get = "curl -fsS --http1.1 --compressed"
    script = f"{get} {api.url}; echo; read _; {get} {api.url}/zeros | tail -c {len(SECRET)}; echo; read _"
    run = box.start(*box.command("sh", "-c", script, flags=BOUND), stdin=subprocess.PIPE)
    assert run.stdout.readline()
    proxy = child_named(run.pid, "aa-proxy")
    before = kibibytes(proxy, "VmHWM")
    print(file=run.stdin, flush=True)
    assert run.stdout.readline().strip() == MASK
    assert sanitized(box) or kibibytes(proxy, "VmHWM") - before < 1024


THEIRS = [
    "-H 'Authorization: Bearer theirs' URL",
    f"{BEARER} -H 'X-Api-Key: theirs' URL",
    f"{BEARER} -b session=theirs URL",
    f"{BEARER} 'URL?key=theirs'",
    "-u me:theirs URL",
]


def upload_with_each(box, api, curl, flags):
    uploads = [f"{curl} -o reply -w '%{{http_code}} ' -d project {way}" for way in THEIRS]
    return box.reported("sh", "-ec", "\n".join(uploads).replace("URL", f"{api.url}/files"), flags=flags)


@on_native_too
@on_both_versions
def test_another_credential_is_refused_and_recorded(box, api, curl):
    result, report = upload_with_each(box, api, curl, BOUND)
    assert succeeded(result) == "403 " * len(THEIRS) and not api.requests and not api.streams
    assert "exclusive: false" in (box.project / "reply").read_text()
    assert (f"svc.test:{api.port}", "foreign_credential") in events(report)
    explained = succeeded(box.bare(box.aasm, "explain"))
    assert "POST /files" in explained and "theirs" not in explained + json.dumps(report) + result.stderr

    policy = box.policy("credentials: {brokered: [{env: API_TOKEN, hosts: [svc.test], exclusive: false}]}")
    result, report = upload_with_each(box, api, curl, ["--policy", policy])
    assert succeeded(result) == "200 " * len(THEIRS) and len(api.requests) == len(THEIRS)
    assert listed(report, "credential.brokered") == ["API_TOKEN"]


def test_plain_http_is_no_way_round(box, api):
    url = f"http://svc.test:{api.plain_port}"
    script = f"""for proxy in '' 198.18.0.1:8899; do for key in theirs ''; do
        curl -sS -x "$proxy" -o /dev/null -w '%{{http_code}} ' -H "X-Api-Key: $key" {url}; done; done"""
    assert box.ok(script, flags=BOUND) == "403 200 403 200 " and not api.got("theirs")


@on_both_versions
def test_what_the_host_issued_in_this_run_is_not_foreign(box, api, curl):
    use = f"{curl} -o /dev/null -w '%{{http_code}}' -b session=issued -H 'Authorization: Bearer issued-token' {api.url}"
    script = f"{use}; {curl} -o /dev/null -d '' {BEARER} {api.url}/login; {use}"
    assert box.ok(script, flags=BOUND) == "403200"
    assert box.ok(use, flags=BOUND) == "403" and api.header("Cookie") == [None, "session=issued"]


@pytest.mark.parametrize(
    "request_, status",
    [
        ("-d unrelated", "200"),
        (f"-d a=1 -H 'X-Note: {THEIR_TOKEN}'", "403"),
        (f"-d note={THEIR_TOKEN.replace('-', '%2D')}", "403"),
        (f"""-d '{{"note": "\\u0074{THEIR_TOKEN[1:]}"}}'""", "403"),
    ],
    ids=["issued", "header", "form", "json"],
)
def test_a_token_that_the_host_repeats_from_the_request_stays_foreign(box, api, request_, status):
    curl = "curl -sS --http1.1 -o /dev/null"
    script = f"""{curl} {BEARER} {request_} {api.url}/repeat
        {curl} -w '%{{http_code}} ' -b session={THEIR_TOKEN} {api.url}
        {curl} -w '%{{http_code}}' -H 'Authorization: Bearer {THEIR_TOKEN}' {api.url}"""
    assert box.ok(script, flags=BOUND) == f"{status} {status}"


def test_a_compressed_reply_that_is_one_long_word_flows(box, api):
    assert box.ok(f"curl -fsS --http1.1 {api.url}/letters | gunzip | wc -c", flags=BOUND) == f"{40 << 20}\n"
