"""Files of the host that aasm cannot use in full: another encoding, or past a limit. None is skipped in silence."""

import pytest

from harness import REFUSED, SECRET, succeeded

BOUND = ["--credential", "API_TOKEN@svc.test"]
NOT_UTF8 = "it is not UTF-8 text; save it as UTF-8"
ENCODINGS = ["utf-16", "utf-16-le", "utf-16-be", "latin-1"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_secret_that_is_not_utf8_refuses_and_is_not_quoted(box, encoding):
    key = box.write(box.outside / "key", f"{SECRET}\xa0\r\n".encode(encoding))
    env = {"API_TOKEN": None, "API_TOKEN_FILE": str(key)}
    refusal = box.refusal(*BOUND, env=env)
    assert f"{key}: {NOT_UTF8}" in refusal and SECRET not in refusal
    box.write(key, f"{SECRET}\r\n".encode("utf-8-sig"))
    succeeded(box.run("true", flags=BOUND, env=env))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_certificates_that_are_not_utf8_refuse(box, certificate, encoding):
    text = f"# é\n{certificate.read_text()}"
    roots = box.write(box.outside / "roots", text.encode(encoding))
    assert f"{roots}: {NOT_UTF8}" in box.refusal(*BOUND, env={"SSL_CERT_FILE": str(roots)})
    box.write(roots, text.encode("utf-8-sig"))
    succeeded(box.run("true", flags=BOUND, env={"SSL_CERT_FILE": str(roots)}))


@pytest.mark.parametrize(
    "tail, message", [(b"\xe9", NOT_UTF8), (b" " * (8 << 20), "it is larger than 8 MiB")], ids=["encoding", "size"]
)
def test_a_system_bundle_that_cannot_be_used_is_not_passed_over(box, certificate, tail, message):
    def run_with(content):
        box.write(box.outside / "ssl/certs/ca-certificates.crt", content)
        return box.with_private_mounts(f"mount --bind {box.outside}/ssl /etc/ssl", box.command("true", flags=BOUND))

    box.write(box.outside / "ssl/cert.pem", certificate.read_bytes())
    refused = run_with(certificate.read_bytes() + tail)
    assert refused.returncode == REFUSED and f"/etc/ssl/certs/ca-certificates.crt: {message}" in refused.stderr
    succeeded(run_with(certificate.read_bytes()))
