"""Scripts that stand in for the tools of `aasm run TOOL`. Each runs its first argument."""

from harness import parse_report

SCRIPT = '#!/bin/sh\nscript=$1; shift; eval "$script"\n'


def install_stand_ins(box):
    """As npm, a native installer and a package leave them."""
    bin_directory = box.mkdir(box.home / ".local/bin")
    box.write(box.home / "store/node_modules/dependency/data", "dependency\n")
    for name, path in {"codex": "store/node_modules/codex/cli.js", "claude": ".local/share/claude/1.0"}.items():
        (bin_directory / name).symlink_to(box.write(box.home / path, SCRIPT, 0o755))
    box.env["PATH"] += f":{bin_directory}"


def tool(box, name, *arguments, flags=(), **options):
    return box.bare(box.aasm, "run", *box.flags, *flags, name, *arguments, **options)


def plan(box, name, *flags, **options):
    return parse_report(tool(box, name, flags=["--dry-run", "--output=kv", *flags], **options).stdout)


def own_profile(box, name, text):
    return box.write(box.home / f".aasm/profiles/{name}.yaml", text)


def with_etc(box, files, argv, lab=None):
    """Runs `argv` where /etc has these files too; in the network of `lab`, if there is one."""
    for name, text in files.items():
        box.write(box.base / "etc" / name, text)
    mount = f"mount -t overlay -o ro,lowerdir={box.base}/etc:/etc none /etc"
    if not lab:
        return box.with_private_mounts(mount, argv)
    as_user = box.as_user()[len(lab.enter_as_root) :]
    script = f'{mount}; exec "$@"'
    return box.bare(*lab.enter_as_root, "unshare", "--mount", "sh", "-ec", script, "sh", *as_user, *argv, root=True)
