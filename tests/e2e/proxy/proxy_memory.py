"""For the tests that bound the proxy's memory."""

from harness import status_of


def sanitized(box):
    """AddressSanitizer holds on to what is freed, so no bound holds under it."""
    return b"__asan_init" in (box.prefix / "bin/aa-proxy").read_bytes()


def kibibytes(pid, field):
    return int(status_of(pid)[field].split()[0])
