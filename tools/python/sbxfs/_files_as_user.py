"""Files with one user's rights. The mount has the helper's, so commands do the work."""

import errno
import os

from . import NoExitStatus, Result, TimedOut, aio

# It ends the wait for a FIFO that nobody has open.
_TIMEOUT = 600
_WRITE = '{ [ -e "${1%/*}/" ] || mkdir -p "${1%/*}"; } && exec tee "$1" >/dev/null'
_CODES = (errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR, errno.ENOSPC)


async def _run(
    sandbox: aio.Sandbox,
    user: str,
    argv: list[str],
    path: str,
    content: str | bytes | None = None,
    output_limit: str | None = None,
) -> Result:
    try:
        result = await sandbox.run(
            [*argv, os.path.join(".", path)],
            input=content,
            env={"LC_ALL": "C"},
            timeout=_TIMEOUT,
            user=user,
            output_limit=output_limit,
        )
    except TimedOut as failure:
        raise TimeoutError(str(failure)) from failure
    if result.ok:
        return result
    said = result.stderr.strip()
    code = next((x for x in _CODES if said.endswith(os.strerror(x))), errno.EIO)
    raise OSError(code, said if code == errno.EIO else os.strerror(code), path)


async def read(sandbox: aio.Sandbox, user: str, path: str, limit: int) -> bytes:
    # The run's limit counts a complaint too, which names the path.
    room = limit + len(os.fsencode(path)) + 1024
    try:
        result = await _run(sandbox, user, ["cat"], path, output_limit=str(room))
    except NoExitStatus as failure:
        result = failure.result
        if len(result.stdout_bytes) <= limit:
            raise
    if len(result.stdout_bytes) > limit:
        raise OSError(errno.EFBIG, f"Larger than {limit} bytes", path)
    return result.stdout_bytes


async def write(
    sandbox: aio.Sandbox, user: str, path: str, content: str | bytes
) -> None:
    await _run(sandbox, user, ["sh", "-c", _WRITE, "sh"], path, content)
