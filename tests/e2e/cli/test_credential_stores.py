"""Which paths count as credential stores."""

import pytest

from harness import NATIVE, SECRET, on_native_too

STORES = [
    ".pulumi/credentials.json",
    ".yarnrc.yml",
    ".gemini/oauth_creds.json",
    ".config/pnpm/auth.ini",
    ".config/mozilla/firefox/a/cookies.sqlite",
    ".local/share/uv/credentials/credentials.toml",
    ".local/share/opencode/auth.json",
    ".cache/huggingface/stored_tokens",
    ".var/app/org.mozilla.firefox/a",
]
NEIGHBOURS = [".gradle/caches/a", ".m2/repository/a", ".cargo/bin/a", ".cargo/registry/a", ".local/share/uv/python/a"]


def readable(box, paths, *flags, **options):
    script = 'for path; do grep -sl dummy "$path"; done; true'
    result = box.run("sh", "-c", script, "-", *paths, flags=flags, profile=False, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@pytest.mark.parametrize("home", ["small", "large", "unlistable"])
@on_native_too
def test_stores_are_hidden_and_the_packages_beside_them_are_not(box, home):
    paths = [str(box.write(box.home / name, SECRET)) for name in STORES + NEIGHBOURS]
    for number in range(1000 if home == "large" else 0):
        box.write(box.home / f"file-{number}", "")
    tops = {box.home / name.split("/")[0] for name in STORES + NEIGHBOURS if "/" in name}
    grants = [f"--read={path}" for path in (tops if home == "unlistable" else [box.home])]
    box.home.chmod(0o311 if home == "unlistable" else 0o755)
    assert readable(box, paths, *grants) == paths[len(STORES) :]
    assert readable(box, paths, *(f"--read={path}" for path in paths)) == paths
    box.home.chmod(0o755)


@pytest.mark.parametrize("grant", ["--read", "--write"])
@on_native_too
def test_a_store_that_appears_during_the_run_is_hidden(box, grant):
    (box.home / ".config").symlink_to(box.mkdir(box.home / "dotfiles"))
    names = [*STORES[:-2], ".config/other"]
    script = 'echo; read go; grep -sl dummy "$@"'
    command = box.command("sh", "-c", script, "-", *names, flags=[grant, box.home], profile=False)
    job = box.start(*command, stdin=-1, cwd=box.home)
    job.stdout.readline()
    for name in names:
        box.write(box.home / name, SECRET)
    # Without mounts, a grant for reading covers only the entries that were there at the launch.
    expected = "" if (box.backend, grant) == (NATIVE, "--read") else ".config/other\n"
    assert job.communicate("\n", timeout=30)[0] == expected


@pytest.mark.parametrize(
    "variable, value, store",
    [
        ("XDG_CONFIG_HOME", "OUT", "gh/hosts.yml"),
        ("XDG_DATA_HOME", "OUT", "keyrings/login"),
        ("KUBECONFIG", "/absent:OUT/cluster", "cluster"),
        ("CARGO_HOME", "OUT", "credentials.toml"),
        ("GNUPGHOME", "OUT/keys", "keys/private"),
    ],
)
@on_native_too
def test_a_store_that_a_variable_has_moved_is_hidden(box, variable, value, store):
    paths = [str(box.write(box.outside / name, SECRET)) for name in (store, "bin/tool")]
    moved = {variable: value.replace("OUT", str(box.outside))}
    assert readable(box, paths, "--read", box.outside) == paths
    assert readable(box, paths, "--read", box.outside, env=moved) == paths[1:]


def test_a_variable_takes_away_neither_the_project_nor_a_device(box):
    moved = {"KUBECONFIG": "/dev/null", "GNUPGHOME": str(box.project), "CARGO_HOME": str(box.project / ".cargo")}
    box.ok("cat /dev/null; mkdir .cargo; echo >.cargo/credentials.toml", env=moved)
    assert box.sh("cat .cargo/credentials.toml", env=moved).returncode
