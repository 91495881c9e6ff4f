"""One mock server that stands in for the public package registries, under their own names."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile

from api import Api, Handler, Request
from lab import FAR

HOSTS = """registry.npmjs.org registry.yarnpkg.com pypi.org files.pythonhosted.org upload.pypi.org crates.io
index.crates.io static.crates.io proxy.golang.org repo.maven.apache.org conda.test""".split()
COUNTS = dict.fromkeys(["info", "low", "moderate", "high", "critical"], 0)
CLEAN_AUDIT = {"actions": [], "advisories": {}, "muted": [], "metadata": {"vulnerabilities": COUNTS}}


def tar_of(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(text), 1_600_000_000
            archive.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


def zip_of(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def npm_files():
    manifest = {"name": "@mock/dep", "version": "1.0.0"}
    tarball = tar_of({"package/package.json": json.dumps(manifest), "package/index.js": "console.log('installed')"})
    dist = {
        "tarball": "https://registry.npmjs.org/@mock/dep/-/dep-1.0.0.tgz",
        "integrity": "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode(),
    }
    versions = {"1.0.0": {**manifest, "dist": dist}}
    return {
        "/@mock%2fdep": {
            "name": "@mock/dep",
            "dist-tags": {"latest": "1.0.0"},
            "versions": versions,
            "time": {"1.0.0": "2020-01-01T00:00:00.000Z"},
        },
        "/@mock/dep/-/dep-1.0.0.tgz": tarball,
    }


def python_files():
    name, metadata = "dep-1.0-py3-none-any.whl", "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n"
    wheel = zip_of(
        {
            "dep.py": "print('installed')",
            "dep-1.0.dist-info/METADATA": metadata,
            "dep-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "dep-1.0.dist-info/RECORD": "dep.py,,\ndep-1.0.dist-info/RECORD,,\n",
        }
    )
    hashes = {"sha256": hashlib.sha256(wheel).hexdigest()}
    file = {"filename": name, "url": f"https://files.pythonhosted.org/packages/{name}", "hashes": hashes}
    info = {"name": "dep", "version": "1.0", "summary": "", "requires_dist": [], "requires_python": None}
    return {
        "/simple/dep/": {"meta": {"api-version": "1.0"}, "name": "dep", "files": [file], "versions": ["1.0"]},
        "/pypi/dep/1.0/json": {
            "info": {**info, "yanked": False},
            "urls": [{**file, "digests": hashes, "packagetype": "bdist_wheel"}],
        },
        f"/packages/{name}": wheel,
    }


def cargo_files():
    manifest = '[package]\nname = "mockdep"\nversion = "1.0.0"\n'
    crate = tar_of({"mockdep-1.0.0/Cargo.toml": manifest, "mockdep-1.0.0/src/lib.rs": "// installed\n"})
    entry = {"name": "mockdep", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    return {
        "/config.json": {"dl": "https://static.crates.io/crates", "api": "https://crates.io"},
        "/mo/ck/mockdep": {**entry, "cksum": hashlib.sha256(crate).hexdigest()},
        "/crates/mockdep/1.0.0/download": crate,
    }


def other_files():
    module, pom = "module mock.test/dep\n", "<groupId>mock</groupId><artifactId>dep</artifactId><version>1</version>"
    package = {"name": "dep", "version": "1.0", "build": "installed", "build_number": 0, "depends": []}
    return {
        "/mock.test/dep/@v/v1.0.0.info": {"Version": "v1.0.0"},
        "/mock.test/dep/@v/v1.0.0.mod": module,
        "/mock.test/dep/@v/v1.0.0.zip": zip_of({"mock.test/dep@v1.0.0/note": "installed\n"}),
        "/maven2/mock/dep/1/dep-1.pom": f"<project><modelVersion>4.0.0</modelVersion>{pom}"
        "<packaging>pom</packaging><name>installed</name></project>",
        "/channel/noarch/repodata.json": {"packages": {"dep-1.0-installed.tar.bz2": package}},
    }


FILES = {**npm_files(), **python_files(), **cargo_files(), **other_files()}


class Packages(Handler):
    def serve(self):
        self.body = self.read_body()
        self.server.requests.append(Request(self))
        content = FILES.get(self.path.split("?")[0].replace("%2F", "%2f"))
        if self.command not in ("GET", "HEAD"):
            content = CLEAN_AUDIT if "/security/audits" in self.path else {}
        elif self.path == "/3/a/app" and self.server.writes():
            # Cargo waits for the crate that it published to appear.
            content = {**FILES["/mo/ck/mockdep"], "name": "app"}
        kind = "application/vnd.pypi.simple.v1+json" if self.path.startswith("/simple/") else "application/json"
        if content is None:
            self.answer(b"", 404)
        elif isinstance(content, dict):
            self.answer(json.dumps(content).encode(), Content_Type=kind)
        else:
            self.answer(content.encode() if isinstance(content, str) else content)


class Registry(Api):
    """Its authority is a company's own, which nothing trusts until a test says how."""

    def __init__(self, box, lab):
        super().__init__(box, lab, Packages, ",".join(f"DNS:{host}" for host in HOSTS), port=443)
        lab.records |= {host: [FAR] for host in HOSTS}
        del box.env["SSL_CERT_FILE"]
        self.authority = box.write(box.home / "company/ca.pem", (self.pki / "ca.pem").read_text())

    def writes(self):
        return [f"{r.method} {r.path}" for r in self.requests if r.method not in ("GET", "HEAD")]
