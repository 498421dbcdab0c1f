"""The mount and its files: values, control files, and the sentences of failures."""

import errno
import json
import os
import re
import select
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Union

AnyPath = Union[str, "os.PathLike[str]"]

# The kernel gives these by itself, and then `error` is about an earlier failure.
_KERNELS_CODES = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EMFILE)
_POLL_MAX_MS = 2**31 - 1


class Error(OSError):
    """sbxfs refused or failed. `errno` is the kind, and `strerror` the sentence."""

    def __str__(self) -> str:
        return str(self.strerror)


def _mounts() -> Iterator[tuple[Path, bool]]:
    """Each whole sbxfs mount, and whether it is this user's."""
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        place, _, kind = (part.split(b" ") for part in line.partition(b" - "))
        if kind[0] == b"fuse.sbxfs" and place[3] == b"/":
            path = re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), place[4])
            is_mine = b"user_id=%d" % os.getuid() in kind[-1].split(b",")
            yield Path(os.fsdecode(path)), is_mine


def find_mount(path: AnyPath | None = None) -> Path:
    """`path`, or $SBXFS_MOUNT, the current directory's mount, or your only one."""
    mounts = dict(_mounts())
    if named := path or os.environ.get("SBXFS_MOUNT"):
        resolved = Path(os.path.realpath(os.path.expanduser(named)))
        if resolved not in mounts:
            raise Error(errno.ENOENT, f"{named} is not an sbxfs mount")
        return resolved
    with suppress(FileNotFoundError):
        for mount in mounts:
            if Path.cwd().is_relative_to(mount):
                return mount
    mine = [mount for mount, is_mine in mounts.items() if is_mine]
    if not mine:
        raise Error(errno.ENOENT, "nothing is mounted: run 'sbxfs mount ~/sbx'")
    if len(mine) > 1:
        listed = ", ".join(map(str, mine))
        raise Error(errno.ENOTUNIQ, f"give mount= or SBXFS_MOUNT, as one of {listed}")
    return mine[0]


def check_name(name: str) -> str:
    """Gives back a name that is safe as one part of a path, and as one word."""
    if not re.fullmatch(r"[A-Za-z0-9%][A-Za-z0-9%._-]*", name):
        raise ValueError(f"{name!r} is no name: use letters, digits, '.', '_' and '-'")
    return name


@contextmanager
def explained(directory: Path) -> Iterator[None]:
    """Turns a failed call on the files in `directory` into an Error."""
    try:
        yield
    except Error:
        raise
    except OSError as failure:
        if failure.errno is None:
            raise
        sentence = ""
        if failure.errno in (errno.ENOTCONN, errno.ECONNABORTED):
            sentence = f"the daemon behind {directory} has gone: run 'sbxfs mount'"
        elif failure.errno not in _KERNELS_CODES:
            with suppress(OSError):
                sentence = (directory / "error").read_text("utf-8", "replace").strip()
        plain = f"{failure.filename or directory}: {failure.strerror}"
        raise Error(failure.errno, sentence or plain) from None


def read(directory: Path, name: str) -> bytes:
    with explained(directory), open(f"{directory}/{name}", "rb", 0) as file:
        return file.readall()


def read_info(directory: Path) -> dict[str, Any]:
    info: dict[str, Any] = json.loads(read(directory, "info"))
    return info


def write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]


def write(directory: Path, name: str, data: bytes) -> None:
    with explained(directory), open(f"{directory}/{name}", "wb", 0) as file:
        write_all(file.fileno(), data)


def quote(word: str) -> str:
    if re.search(r"[\r\n\0]", word):
        # What follows the sign may be a secret.
        raise ValueError(f"{word.partition('=')[0]!r} cannot hold a newline or NUL")
    return shlex.quote(word)


def control(directory: Path, verb: str, *words: str) -> str:
    """Gives ctl/VERB one command, and returns its result."""
    line = os.fsencode(" ".join(map(quote, words)) + "\n")
    with explained(directory), open(f"{directory}/ctl/{verb}", "r+b", 0) as file:
        try:
            write_all(file.fileno(), line)
        except OSError as failure:
            # This descriptor has our own sentence, whoever else fails meanwhile.
            sentence = file.readall().decode("utf-8", "replace").strip()
            raise Error(failure.errno, sentence or failure.strerror) from None
        return os.fsdecode(file.readall()).rstrip("\n")


def is_readable(*fds: int, timeout: float | None = None) -> bool:
    """Waits for any of `fds`, and tells whether the first is ready."""
    poller = select.poll()
    for fd in fds:
        poller.register(fd, select.POLLIN)
    ms = None if timeout is None else min(max(timeout, 0) * 1000, _POLL_MAX_MS)
    return fds[0] in dict(poller.poll(ms))
