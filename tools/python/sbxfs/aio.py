"""The same as `sbxfs`, for asyncio. The plain classes describe each method."""

import io
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from . import _run, _sandbox, _tree
from ._options import Option
from ._run import Command, Result, Stream
from ._threads import call, call_stoppable
from ._tree import AnyPath

__all__ = ["Run", "Sandbox", "create", "get", "sandboxes"]


class Run:
    def __init__(self, plain: _run.Run) -> None:
        self._plain = plain
        self.path = plain.path

    async def info(self) -> dict[str, Any]:
        return await call(self._plain.info)

    async def output(
        self, stream: Stream = "stdout", *, last: int | None = None
    ) -> bytes:
        return await call(lambda: self._plain.output(stream, last=last))

    async def follow(self, stream: Stream = "stdout") -> AsyncIterator[bytes]:
        def next_chunk(stop: int) -> bytes:
            is_ready = _tree.is_readable(file.fileno(), stop)
            return self._plain._next_chunk(file) if is_ready else b""

        file = await call(
            lambda: self._plain._open_to_follow(stream), undo=io.FileIO.close
        )
        with file:
            while chunk := await call_stoppable(next_chunk):
                yield chunk

    async def wait(
        self, timeout: float | None = None, *, last: int | None = None
    ) -> Result:
        """After TimeoutError or a cancellation, the run goes on."""
        result = await call_stoppable(
            lambda stop: self._plain._wait(timeout, last, stop)
        )
        if not result:
            raise TimeoutError(f"{self.path.name} is still running")
        return result

    async def write(self, data: str | bytes) -> None:
        """A write cannot be taken back, so cancelling it kills the run."""
        await call(lambda: self._plain.write(data), interrupt=self._plain.kill)

    async def close_stdin(self) -> None:
        await call(self._plain.close_stdin)

    async def signal(self, signal: int | str) -> None:
        await call(lambda: self._plain.signal(signal))

    async def kill(self, grace: float | None = None) -> None:
        await call(lambda: self._plain.kill(grace))


class Sandbox:
    def __init__(self, plain: _sandbox.Sandbox) -> None:
        self._plain = plain
        self.name = plain.name
        self.path = plain.path
        self.workspace = plain.workspace

    def __repr__(self) -> str:
        return repr(self._plain)

    async def __aenter__(self) -> "Sandbox":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await call(self._plain.__exit__)

    async def info(self) -> dict[str, Any]:
        return await call(self._plain.info)

    async def ctl(self, verb: str, *words: str) -> str:
        return await call(lambda: self._plain.ctl(verb, *words))

    async def set(self, **options: Option) -> None:
        await call(lambda: self._plain.set(**options))

    async def destroy(self, *, force: bool = False) -> None:
        await call(lambda: self._plain.destroy(force=force))

    async def kill(self, grace: float | None = None) -> None:
        await call(lambda: self._plain.kill(grace))

    async def start(
        self,
        command: Command,
        *,
        stdin: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        **options: AnyPath | None,
    ) -> Run:
        def start() -> _run.Run:
            return self._plain.start(
                command, stdin=stdin, env=env, timeout=timeout, **options
            )

        return Run(await call(start, undo=_run.Run.kill))

    async def run(
        self,
        command: Command,
        *,
        input: str | bytes | None = None,
        check: bool = False,
        last: int | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        **options: AnyPath | None,
    ) -> Result:
        """A cancellation is raised only once the command's processes are gone."""

        def start() -> _run.Run:
            has_input = input is not None
            return self._plain._start_attended(
                command, has_input, env, timeout, options
            )

        run = await call(start, undo=_run.Run.kill)
        result = await call(lambda: run._attend(input, last), interrupt=run.kill)
        return _run.checked(result, check)

    async def read_bytes(self, path: AnyPath, *, limit: int | None = None) -> bytes:
        return await call(lambda: self._plain.read_bytes(path, limit=limit))

    async def read_text(self, path: AnyPath, *, limit: int | None = None) -> str:
        return await call(lambda: self._plain.read_text(path, limit=limit))

    async def write(self, path: AnyPath, content: str | bytes) -> None:
        await call(lambda: self._plain.write(path, content))

    async def checkpoint(self, name: str) -> None:
        await call(lambda: self._plain.checkpoint(name))

    async def restore(self, name: str, paths: Sequence[str] | None = None) -> None:
        await call(lambda: self._plain.restore(name, paths))

    async def diff(self, checkpoint: str = "base") -> bytes:
        return await call(lambda: self._plain.diff(checkpoint))

    async def apply(
        self,
        dest: AnyPath | None = None,
        *,
        checkpoint: str = "base",
        paths: Sequence[str] | None = None,
    ) -> None:
        await call(lambda: self._plain.apply(dest, checkpoint=checkpoint, paths=paths))

    async def fork(self, name: str | None = None, **options: Option) -> "Sandbox":
        return Sandbox(
            await call(lambda: self._plain.fork(name, **options), undo=_discard)
        )


def _discard(sandbox: _sandbox.Sandbox) -> None:
    sandbox.destroy(force=True)


async def create(
    name: str = "local", *, mount: AnyPath | None = None, **options: Option
) -> Sandbox:
    """If it is cancelled, no sandbox is left."""
    return Sandbox(
        await call(lambda: _sandbox.create(name, mount=mount, **options), undo=_discard)
    )


async def get(name: str, *, mount: AnyPath | None = None) -> Sandbox:
    return Sandbox(await call(lambda: _sandbox.get(name, mount=mount)))


async def sandboxes(
    provider: str | None = None,
    *,
    labels: Mapping[str, str] | None = None,
    mount: AnyPath | None = None,
) -> list[Sandbox]:
    found = await call(lambda: _sandbox.sandboxes(provider, labels=labels, mount=mount))
    return [Sandbox(each) for each in found]
