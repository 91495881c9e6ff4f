import ctypes
import fcntl
import os
import shutil
import signal
import subprocess
import tempfile
import zlib
from pathlib import Path

import pytest

from capabilities import Table
from harness import AS_ROOT, BACKENDS, DROP, GID, NO_NAMESPACES, REPOSITORY, SANDLOCK, SANDLOCK_PROGRAM, UID, Box
from harness import GUESTS, MICROVM, has_user_namespaces, need_user_namespaces, wait_for
from lab import Lab
from leases import Term
from mediation import MODES
from packages import OUTPUTS, Checkout

LANDLOCK_CREATE_RULESET = 444


def pytest_addoption(parser):
    parser.addoption("--capabilities", metavar="FILE", help="write the conformance suite's table there")
    parser.addoption("--without", action="append", default=[], help="leave out this origin or backend")
    parser.addoption("--one-variant", action="store_true", help="of each test, on each backend")
    parser.addoption("--one-in", type=int, default=1, metavar="N", help="a fixed sample of the end-to-end tests")
    parser.addoption("--all-guests", action="store_true", help="run the whole conformance suite on gvisor and microvm")
    parser.addoption("--require-all", action="store_true", help="fail if a program or user namespaces are missing")


def pytest_collection_modifyitems(config, items):
    def is_left_out(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        origin = "origin" in given and ("detached" if given["origin"] else "direct")
        return {origin, given.get("backend")} & set(config.getoption("without"))

    def backend_of(item):
        return getattr(getattr(item, "callspec", None), "params", {}).get("backend")

    def is_outside_the_sample(item):
        """A guest takes long to start, so most of the conformance suite runs there only when asked."""
        sample = item.get_closest_marker("sample_on")
        is_sampled = config.getoption("all_guests") or (sample and backend_of(item) in sample.args)
        return backend_of(item) in GUESTS and item.path.parent.name == "conformance" and not is_sampled

    def is_a_further_variant(item):
        case = (item.path, item.originalname, backend_of(item))
        further = case in seen
        seen.add(case)
        is_slow = backend_of(item) == MICROVM or (backend_of(item) in GUESTS and not config.getoption("all_guests"))
        return further and (config.getoption("one_variant") or (is_slow and item.path.parent.name == "conformance"))

    def is_passed_over(item):
        """Tests of cgroups are kept, since they run only in a guest."""
        is_sampled = "e2e" in item.path.parts and not item.get_closest_marker("cgroup")
        return is_sampled and zlib.crc32(item.name.encode()) % config.getoption("one_in")

    seen = set()
    filters = is_left_out, is_outside_the_sample, is_a_further_variant, is_passed_over
    items[:] = [item for item in items if not any(drops(item) for drops in filters)]


def pytest_configure(config):
    if config.getoption("require_all") and not has_user_namespaces():
        raise pytest.UsageError("user namespaces are denied here, so most tests would be skipped")
    if config.getoption("capabilities") and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Table(config.getoption("capabilities"), BACKENDS + GUESTS))
    # A background job or nohup starts with signals ignored, and every process under test would inherit that.
    for name in ("INT", "QUIT", "HUP", "TSTP", "TTIN", "TTOU"):
        signal.signal(getattr(signal, f"SIG{name}"), signal.default_int_handler if name == "INT" else signal.SIG_DFL)


def remove_tree(path):
    subprocess.run(
        ["find", path, "-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";"], check=False
    )
    # A run that a test has hung up on may still be writing its receipt.
    wait_for(lambda: shutil.rmtree(path, ignore_errors=True) or not path.exists())


@pytest.fixture(scope="session")
def missing(pytestconfig):
    """Ends a test that needs a program which is not installed."""
    end = pytest.fail if pytestconfig.getoption("require_all") else pytest.skip
    return lambda program: end(f"{program} is not installed")


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("AASM_BUILD", REPOSITORY / "build"))


@pytest.fixture(scope="session")
def prefix(build):
    """A copy of the build, which any user can reach, and which shows that it is relocatable."""
    path = Path(tempfile.mkdtemp(prefix="aasm-prefix-")).resolve()
    for part in ("bin", "libexec", "helpers"):
        shutil.copytree(build / part, path / part)
    subprocess.run(["chmod", "-R", "a+rX", path], check=True)
    yield path
    remove_tree(path)


@pytest.fixture
def box(request, prefix):
    if getattr(getattr(request.node, "callspec", None), "params", {}).get("backend") not in NO_NAMESPACES:
        need_user_namespaces()
    base = Path(tempfile.mkdtemp(prefix="aasm-test-")).resolve()
    os.chown(base, UID, GID)
    base.chmod(0o755)
    made = Box(base, prefix)
    yield made
    for process in made.started:
        process.kill()
        process.wait()
    remove_tree(base)


@pytest.fixture(scope="session")
def shared_lab():
    need_user_namespaces()
    made = Lab()
    yield made
    made.close()


@pytest.fixture
def lab(shared_lab, box):
    """Moves every run of `box` to a host whose only neighbour is the tests' own."""
    shared_lab.reset()
    box.enter = shared_lab.enter
    return shared_lab


@pytest.fixture
def term():
    return Term()


@pytest.fixture
def no_cgroup(box):
    """Runs `box` in a mount namespace of its own, in which no cgroup file system is in sight."""
    need_user_namespaces()
    cover = ["sh", "-c", 'mount -t tmpfs none /sys/fs/cgroup && exec "$@"', "sh"]
    box.enter_as_root = ["unshare", "--mount", *([] if AS_ROOT else ["--map-root-user"]), *cover]
    box.enter = [*box.enter_as_root, *(DROP or ["unshare", f"--map-user={UID}", f"--map-group={GID}"])]


@pytest.fixture
def certificate(box):
    """For svc.test, and its own issuer. The key follows it in the file."""
    box.host(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=svc.test "
        "-addext subjectAltName=DNS:svc.test -keyout key.pem -out cert.pem 2>&1; cat key.pem >>cert.pem"
    )
    return box.project / "cert.pem"


@pytest.fixture(params=BACKENDS + GUESTS)
def backend(request, box):
    """Pins every run of `box` to one backend."""
    if request.param == SANDLOCK:
        box.env["AA_SANDLOCK_BIN"] = str(request.getfixturevalue("sandlock"))
    if request.param in GUESTS:
        request.getfixturevalue("guest_runtimes")
    if request.param == MICROVM and "AASM_VIRTIOFSD" in os.environ:
        box.env["AASM_VIRTIOFSD"] = os.environ["AASM_VIRTIOFSD"]
    box.use(request.param)
    yield request.param
    request.node.user_properties += [("backend", request.param), ("outcome", box.outcome)]


@pytest.fixture
def mode(request, box):
    """Says what the file mediator carries out in every run of `box`."""
    box.flags += MODES[request.param]
    return request.param


@pytest.fixture(scope="session")
def sandlock(prefix, missing):
    """A copy of the real program, which any user can reach."""
    if not SANDLOCK_PROGRAM:
        missing("Sandlock (scripts/install-sandlock builds it)")
    if ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, 0, 1) < 6:
        pytest.skip("Sandlock needs Landlock ABI 6")
    return Path(shutil.copy(SANDLOCK_PROGRAM, prefix / "sandlock"))


@pytest.fixture(scope="session")
def guest_runtimes(missing):
    if not (
        shutil.which("runsc") and shutil.which("qemu-system-x86_64") and Path("/usr/local/lib/aasm-kernel").exists()
    ):
        missing("a guest's runtime (make deps-backends installs them)")


@pytest.fixture(params=[[], ["--detached"]], ids=["direct", "detached"])
def origin(request):
    """The probe's flag for where an attempt comes from."""
    return request.param


@pytest.fixture
def landlock_abi():
    return ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, 0, 1)


@pytest.fixture
def needs(missing):
    def check(*programs):
        for program in programs:
            if not shutil.which(program, path="/usr/local/bin:/usr/bin:/bin:/usr/sbin"):
                missing(program)

    return check


@pytest.fixture
def packaged(box, build, needs, tmp_path_factory):
    """Gives a copy of what `make deb`, `make dist` or `make image` builds. All workers share one build of each."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared

    def get(target):
        if target == "deb":
            needs("dh", "dh_apparmor")
        with open(shared / f"{target}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not list(shared.glob(OUTPUTS[target])):
                shutil.copy(Checkout(box.base / f"checkout-{target}", build).pack(target), shared)
        (made,) = shared.glob(OUTPUTS[target])
        return box.write(box.base / made.name, made.read_bytes())

    return get


@pytest.fixture
def unpacked(box, packaged):
    """Unpacks the deb or the tarball, and gives its prefix."""

    def get(target):
        package, root = packaged(target), box.mkdir(box.base / target)
        if target == "deb":
            box.host(f"dpkg-deb -x {package} {root}")
            return root / "usr"
        box.host(f"tar -xzf {package} -C {root} --strip-components=1")
        return root

    return get
