"""The sandbox provider "sbxfs" for Inspect, which finds it by its entry point."""

import errno
import os
import shlex
from pathlib import Path
from typing import Any, Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    SandboxUnavailableError,
    sandboxenv,
)
from pydantic import BaseModel

from . import Error, NoExitStatus, Result, TimedOut, _files_as_user, aio

_LABELS = {"inspect": "sample"}

# A start that fails with one of these is the command's fault. It gets a shell's status.
_START_STATUSES = {
    errno.ENOENT: 127,
    errno.E2BIG: 126,
    errno.EINVAL: 126,
    errno.EISDIR: 126,
    errno.ELOOP: 126,
    errno.ENAMETOOLONG: 126,
    errno.ENOEXEC: 126,
    errno.ENOTDIR: 126,
    errno.EOPNOTSUPP: 126,
}

# Those that this process has made and not yet destroyed, by name.
_remaining: dict[str, aio.Sandbox] = {}


class SbxfsConfig(BaseModel):
    """`options` are the keyword arguments of `sbxfs.create`.

    With `user`, commands and file operations are that user's unless they name another.
    """

    model_config = {"frozen": True, "extra": "forbid"}

    provider: str = "local"
    options: dict[str, Any] = {}
    user: str | None = None
    mount: str | None = None

    def __hash__(self) -> int:
        """Inspect keeps configurations in sets."""
        return hash((self.provider, self.mount))


def _read_config(path: Path) -> SbxfsConfig:
    """A file has the words of `sbxfs create`: a provider, and KEY=VALUE."""
    lines = path.read_text("utf-8-sig").splitlines()
    words = shlex.split(" ".join(x for x in lines if not x.lstrip().startswith("#")))
    provider = words.pop(0) if words and "=" not in words[0] else "local"
    options: dict[str, list[str]] = {}
    for word in words:
        key, sign, value = word.partition("=")
        if key == "project":
            value = str(path.parent / os.path.expanduser(value))
        options.setdefault(key, []).append(value if sign else "yes")
    user = options.pop("user", [""])[-1] or None
    return SbxfsConfig(provider=provider, options=options, user=user)


async def _not_started(sandbox: aio.Sandbox, failure: Error) -> ExecResult[str]:
    """A sandbox that is gone, or whose provider refuses us, gives some codes too."""
    try:
        is_running = (await sandbox.info())["status"] == "running"
    except Error:
        is_running = False
    if is_running and failure.errno == errno.EACCES:
        raise PermissionError(errno.EACCES, str(failure)) from failure
    if is_running and (status := _START_STATUSES.get(failure.errno or 0)):
        return ExecResult(False, status, "", f"{failure}\n")
    raise SandboxUnavailableError(str(failure)) from failure


def _exec_result(result: Result) -> ExecResult[str]:
    assert result.exit is not None
    stderr = result.stderr + (f"sbxfs: {result.reason}\n" if result.reason else "")
    return ExecResult(result.ok, result.exit, result.stdout, stderr)


async def _destroy(sandbox: aio.Sandbox) -> None:
    await sandbox.destroy()
    _remaining.pop(sandbox.name, None)


async def _destroy_all(sandboxes: list[aio.Sandbox]) -> None:
    """A failure does not spare the others."""
    failures = []
    for sandbox in sandboxes:
        try:
            await _destroy(sandbox)
        except Error as failure:
            failures.append(f"{sandbox.name} has not been destroyed: {failure}")
    if failures:
        raise Error(errno.EIO, "; ".join(failures))


@sandboxenv(name="sbxfs")
class SbxfsEnvironment(SandboxEnvironment):
    def __init__(self, sandbox: aio.Sandbox, user: str | None = None) -> None:
        super().__init__()
        self._user = user
        self.sandbox = sandbox

    @classmethod
    def config_files(cls) -> list[str]:
        return ["sbxfs.conf"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return SbxfsConfig(**config)

    @classmethod
    def default_concurrency(cls) -> int:
        return 2 * (os.cpu_count() or 1)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: BaseModel | str | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        chosen = _read_config(Path(config)) if isinstance(config, str) else config
        if not isinstance(chosen := chosen or SbxfsConfig(), SbxfsConfig):
            raise TypeError(f"sbxfs takes an SbxfsConfig or a file, not {type(chosen)}")
        labels = {f"label.{key}": value for key, value in _LABELS.items()}
        options: dict[str, Any] = {**chosen.options, **labels}
        sandbox = await aio.create(chosen.provider, mount=chosen.mount, **options)
        _remaining[sandbox.name] = sandbox
        if chosen.user:
            try:
                await sandbox.run(["chown", "-Rh", chosen.user, "."], check=True)
            except BaseException:
                await _destroy(sandbox)
                raise
        return {"default": cls(sandbox, chosen.user)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: BaseModel | str | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        await _destroy_all(
            [each.as_type(cls).sandbox for each in environments.values()]
        )

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: BaseModel | str | None, cleanup: bool
    ) -> None:
        if cleanup:
            await _destroy_all(list(_remaining.values()))
        for name in _remaining:
            print(f"{name} is kept: 'inspect sandbox cleanup sbxfs {name}' destroys it")
        _remaining.clear()

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        await _destroy_all(
            [await aio.get(id)] if id else await aio.sandboxes(labels=_LABELS)
        )

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        """A timeout is the command's own and never the link's, so it is not retried."""
        last = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        try:
            result = await self.sandbox.run(
                cmd,
                input=input,
                last=last,
                env=env,
                timeout=timeout or None,
                cwd=cwd,
                user=user or self._user,
            )
        except TimedOut as failure:
            raise TimeoutError(str(failure)) from failure
        except NoExitStatus as failure:
            raise SandboxUnavailableError(str(failure)) from failure
        except Error as failure:
            return await _not_started(self.sandbox, failure)
        return _exec_result(result)

    async def write_file(self, file: str, contents: str | bytes) -> None:
        if self._user:
            await _files_as_user.write(self.sandbox, self._user, file, contents)
        else:
            await self.sandbox.write(file, contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True) -> str:
        ...

    @overload
    async def read_file(self, file: str, text: Literal[False]) -> bytes:
        ...

    async def read_file(self, file: str, text: bool = True) -> str | bytes:
        limits = SandboxEnvironmentLimits
        limit = limits.MAX_READ_FILE_SIZE
        try:
            data = await (
                _files_as_user.read(self.sandbox, self._user, file, limit)
                if self._user
                else self.sandbox.read_bytes(file, limit=limit)
            )
        except OSError as failure:
            if failure.errno != errno.EFBIG:
                raise
            raise OutputLimitExceededError(
                limits.MAX_READ_FILE_SIZE_STR, None
            ) from None
        return data.decode() if text else data

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        user = user or self._user
        words = [
            "sbxfs",
            "shell",
            *(["--user", user] if user else []),
            str(self.sandbox.path),
        ]
        return SandboxConnection(type="sbxfs", command=shlex.join(words))
