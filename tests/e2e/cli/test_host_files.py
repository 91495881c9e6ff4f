"""Files of the host that aasm cannot use in full: another encoding, or past a limit. None is skipped in silence."""

import pytest

from harness import NATIVE, NS, REFUSED, SECRET, UID, listed, succeeded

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


@pytest.mark.parametrize("name, flags", [("key", ["--deny", "../key"]), (".netrc", [])], ids=["denied", "credential"])
@pytest.mark.parametrize("levels, too_long", [(2, False), (11, True)])
def test_a_restriction_whose_real_path_is_too_long_refuses(box, name, flags, levels, too_long):
    half = "/".join(["d" * 200] * levels)
    box.host(f"mkdir -p {half}; ln -s {half} half; mkdir -p half/{half}; ln -s project/half/{half}/file ../{name}")
    box.host(f"echo {SECRET} >../{name}")
    result = box.run("cat", box.home / name, flags=["--read", box.home, *flags], profile=False)
    assert (result.stdout, result.returncode) == ("", REFUSED if too_long else 1)
    assert (f"{box.home / name} leads to a real path of 4096 bytes or more" in result.stderr) == too_long
    assert box.host(f"cat ../{name}") == f"{SECRET}\n"


def test_a_working_directory_that_is_too_long_is_not_called_deleted(box):
    enter = 'for level in $(seq 21); do mkdir $0; cd -P $0; done; exec "$@"'
    result = box.bare("bash", "-c", enter, "d" * 200, *box.command("true"))
    assert result.returncode == REFUSED and "File name too long" in result.stderr


@pytest.mark.parametrize(
    "head, message", [("#" * (1 << 20), "it is larger than 1 MiB"), ("\0", NOT_UTF8)], ids=["size", "nul"]
)
def test_a_global_ignore_file_is_copied_whole_or_refuses(box, head, message):
    path = box.write(box.home / ".config/git/ignore", f"{head}\n.env\n")
    assert f"{path}: {message}" in box.refusal()
    box.write(path, "#\n.env\n")
    assert box.ok("git init -q; git check-ignore .env") == ".env\n"


def test_a_toolchain_directory_that_is_too_large_to_search_is_reported(box):
    def outcome():
        gaps = listed(box.plan(), "domain.filesystem_read.policy_gap")
        return box.run("cat", found).stdout, any(f"{found.parent} has more than 1024 entries" in gap for gap in gaps)

    found = box.write(box.outside / "tool/found", "found")
    box.write(box.home / ".aasm/toolchains/tool.yaml", f"read: ['{found.parent}/f*']")
    for index in range(1023):
        box.write(found.parent / f"f{index}", "")
    box.write(found.parent / "unmatched", "")
    assert outcome() == ("found", False)
    box.write(found.parent / "further", "")
    assert outcome() == ("", True)


@pytest.mark.parametrize(
    "tail, message", [(b"\xe9", NOT_UTF8), (b" " * (8 << 20), "it is larger than 8 MiB")], ids=["encoding", "size"]
)
def test_a_clients_own_certificates_are_trusted_or_refuse(box, certificate, tail, message):
    roots = box.write("roots", certificate.read_bytes() + tail)
    flags = [*BOUND, "--env", f"NODE_EXTRA_CA_CERTS={roots}"]
    assert f"$NODE_EXTRA_CA_CERTS, {roots}: {message}" in box.refusal(*flags)
    box.write(roots, certificate.read_bytes())
    assert roots.read_text().splitlines()[1] in box.ok("cat $NODE_EXTRA_CA_CERTS", flags=flags)
    roots.unlink()
    succeeded(box.run("true", flags=flags))


def test_a_java_trust_store_that_is_too_large_refuses(box):
    java = box.write(box.outside / "jdk/bin/java", "", 0o755)
    keystore = box.write(box.outside / "jdk/lib/security/cacerts", bytes((8 << 20) + 1))
    box.env["PATH"] = f"{java.parent}:{box.env['PATH']}"
    assert f"{keystore}: it is larger than 8 MiB" in box.refusal(*BOUND)
    box.write(keystore, bytes(8 << 20))
    succeeded(box.run("true", flags=BOUND))


@pytest.mark.parametrize(
    "name, wanted", [("hosts", "far.test"), ("resolv.conf", "far.test"), ("passwd", f":x:{UID}:")]
)
def test_a_large_file_of_etc_is_used_whole(box, name, wanted):
    layer = box.write(box.base / "etc" / name, ("#" * 1023 + "\n") * (17 << 10) + "# far.test\n").parent
    flags = ["--isolation-backend", NS, "--no-proxy", "--allow-host", "*"]
    command = box.command("grep", "-c", wanted, f"/etc/{name}", flags=flags)
    result = box.with_private_mounts(f"mount --bind {layer}/{name} /etc/{name}", command)
    assert succeeded(result) == "1\n"


def test_a_directory_with_too_many_entries_to_split_a_grant_refuses(box):
    """A grant is split around a credential store. A deny rule is the file mediator's, and splits nothing."""
    box.use(NATIVE)
    box.ok("true")
    box.host(f"cd {box.home}; seq $((20000 - $(ls -A | wc -l))) | xargs touch")
    succeeded(box.run("cat", box.home / "1", flags=["--read", box.home]))
    box.write(box.home / "one-more", "")
    refusal = box.refusal("--read", box.home)
    assert f"{box.home} holds something" in refusal and "more than 20000" in refusal

    box.host(f"cd {box.outside}; seq 20001 | xargs touch; echo {SECRET} >1; echo public >2")
    flags = ["--read", box.outside, "--deny", box.outside / "1"]
    assert box.run("cat", box.outside / "1", box.outside / "2", flags=flags).stdout == "public\n"
