"""A sandbox's files, by paths that mean what they do inside it."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from . import _tree

_LINKS_MAX = 40


def _link_target(directory: int, name: str, depth: int) -> str | None:
    try:
        target = os.readlink(name, dir_fd=directory)
    except OSError:
        return None
    # The mount shows an absolute target as a climb out of rootfs/ and back into it.
    top = "../" * (depth + 1) + "rootfs"
    return target.removeprefix(top) if target.startswith(f"{top}/") else target


def _descend(directory: int, name: str, makes: bool) -> int:
    flags = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
    try:
        return os.open(name, flags, dir_fd=directory)
    except FileNotFoundError:
        if not makes:
            raise
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=directory)
    return os.open(name, flags, dir_fd=directory)


def _open_inside(root: int, path: str, flags: int) -> int:
    """Opens `path` as if `root` were /. O_CREAT also makes the missing directories.

    The kernel is given one name at a time, never "..", and follows no link. So
    nothing leads to the host, even with symlinks=raw.
    """
    names, directories, links = path.split("/"), [root], 0

    def climb_to(depth: int) -> None:
        while len(directories) > max(depth, 0) + 1:
            os.close(directories.pop())

    try:
        while names and links <= _LINKS_MAX:
            name, here, depth = names.pop(0), directories[-1], len(directories) - 1
            if name in ("", ".", ".."):
                climb_to(depth - (name == ".."))
            elif target := _link_target(here, name, depth):
                climb_to(0 if target.startswith("/") else depth)
                names[:0] = target.split("/")
                links += 1
            elif names:
                directories.append(_descend(here, name, bool(flags & os.O_CREAT)))
            else:
                return os.open(name, flags | os.O_NOFOLLOW, 0o666, dir_fd=here)
    except OSError as failure:
        raise OSError(failure.errno, failure.strerror, path) from None
    finally:
        climb_to(0)
    code = errno.ELOOP if names else errno.EISDIR
    raise OSError(code, os.strerror(code), path)


def _open_regular(root: int, path: str, flags: int) -> int:
    """O_NONBLOCK keeps a FIFO from holding up the call."""
    fd = _open_inside(root, path, flags | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        mode = os.fstat(fd).st_mode
        if stat.S_ISDIR(mode):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        if not stat.S_ISREG(mode):
            raise OSError(errno.EINVAL, "Not a regular file", path)
    except BaseException:
        os.close(fd)
        raise
    return fd


@contextmanager
def opened(sandbox: Path, given: _tree.AnyPath, writes: bool) -> Iterator[BinaryIO]:
    # Entering the sandbox comes first, since its workspace may be unknown until then.
    with _tree.explained(sandbox):
        root = os.open(sandbox / "rootfs", os.O_RDONLY | os.O_DIRECTORY)
    try:
        path = os.path.join(_tree.read_info(sandbox)["workspace"], given)
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if writes else os.O_RDONLY
        fd = _open_regular(root, path, flags)
    finally:
        os.close(root)
    with open(fd, "wb") if writes else open(fd, "rb") as file:
        yield file
