"""One command in a sandbox, and how it ended."""

import errno
import io
import json
import math
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from . import _tree

Command = str | Sequence[str]
Stream = Literal["stdout", "stderr"]
CHUNK = 128 * 1024


@dataclass(frozen=True)
class Result:
    """A run that has ended. `exit` is None if it failed or was lost."""

    status: Literal["exited", "killed", "timed-out", "failed", "lost"]
    exit: int | None
    reason: str | None
    stdout_bytes: bytes
    stderr_bytes: bytes
    info: dict[str, Any] = field(repr=False)

    @property
    def ok(self) -> bool:
        return self.status == "exited" and self.exit == 0

    @property
    def stdout(self) -> str:
        """As text, with U+FFFD for bytes that are not UTF-8."""
        return self.stdout_bytes.decode("utf-8", "replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode("utf-8", "replace")


class RunError(Exception):
    """A run ended badly. `result` has all that it printed."""

    result: Result

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        result = self.result
        status = "" if result.exit is None else f" with {result.exit}"
        why = result.reason or result.stderr_bytes[-500:].decode("utf-8", "replace")
        command = result.info["command"][:80]
        return f"{command!r} {result.status}{status}: {why}".rstrip(": \n")


class CommandFailed(RunError):
    """With `check`, it did not exit with 0."""


class TimedOut(RunError):
    """It reached its timeout, and all its processes have been killed."""


class NoExitStatus(RunError):
    """It could not start, passed a limit on its output, or was lost."""


def checked(result: Result, check: bool) -> Result:
    if result.status == "timed-out":
        raise TimedOut(result)
    if result.exit is None:
        raise NoExitStatus(result)
    if check and not result.ok:
        raise CommandFailed(result)
    return result


def as_bytes(data: str | bytes) -> bytes:
    return data.encode("utf-8", "surrogateescape") if isinstance(data, str) else data


def _nul_ended(words: Sequence[str]) -> bytes:
    if any("\0" in word for word in words):
        raise ValueError("an argument or a variable cannot hold NUL")
    return b"".join(as_bytes(word) + b"\0" for word in words)


def _duration(seconds: float) -> str:
    if not 0 < seconds < math.inf:
        raise ValueError(f"a time must be more than 0 seconds, or None, not {seconds}")
    return f"{math.ceil(seconds * 1000)}ms"


def start(
    sandbox: Path,
    command: Command,
    env: Mapping[str, str] | None,
    timeout: float | None,
    options: Mapping[str, _tree.AnyPath | None],
) -> "Run":
    if not command:
        raise ValueError("the command is empty")
    if any(not name or "=" in name for name in env or ()):
        raise ValueError("a variable's name cannot be empty or hold '='")
    options = {**options, "timeout": None if timeout is None else _duration(timeout)}
    lines = (
        f"{key.replace('_', '-')}={_tree.quote(os.fspath(value))}\n"
        for key, value in options.items()
        if value is not None
    )
    files = {
        "options": as_bytes("".join(lines)),
        "env": _nul_ended([f"{name}={value}" for name, value in (env or {}).items()]),
    }
    if isinstance(command, str):
        files["cmd"] = as_bytes(command)
    else:
        files["argv"] = _nul_ended(command)

    run = Run(sandbox / "runs" / f"py-{os.urandom(6).hex()}")
    with _tree.explained(sandbox):
        os.mkdir(run.path)
    try:
        for name, data in files.items():
            if data:
                _tree.write(run.path, name, data)
        _tree.control(run.path, "start")
    except BaseException:
        # The caller gets no Run, so nothing may be left of it, even after Ctrl-C.
        with suppress(OSError):
            if run.info()["status"] == "new":
                os.rmdir(run.path)
            else:
                run.kill()
        raise
    return run


class Run:
    """A command that has started. It goes on when this object, or Python, is gone."""

    def __init__(self, path: _tree.AnyPath) -> None:
        self.path = Path(path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def info(self) -> dict[str, Any]:
        return _tree.read_info(self.path)

    def _open(self, name: str) -> io.FileIO:
        with _tree.explained(self.path):
            return open(f"{self.path}/{name}", "rb", 0)

    def output(self, stream: Stream = "stdout", *, last: int | None = None) -> bytes:
        """What it has printed so far, or only the `last` bytes of that."""
        with self._open(f"journal/{stream}") as file:
            return _read_end(file, last)

    def follow(self, stream: Stream = "stdout") -> Iterator[bytes]:
        """Its output from the first byte, as it comes, until the run ends."""
        with self._open_to_follow(stream) as file:
            while chunk := self._next_chunk(file):
                yield chunk

    def _open_to_follow(self, stream: Stream) -> io.FileIO:
        return self._open({"stdout": "follow", "stderr": "follow-stderr"}[stream])

    def _next_chunk(self, file: io.FileIO) -> bytes:
        with _tree.explained(self.path):
            return os.read(file.fileno(), CHUNK)

    def wait(self, timeout: float | None = None, *, last: int | None = None) -> Result:
        """Waits for any kind of end. After TimeoutError the run goes on."""
        result = self._wait(timeout, last)
        if not result:
            raise TimeoutError(f"{self.path.name} is still running")
        return result

    def _wait(
        self, timeout: float | None, last: int | None, *stop: int
    ) -> Result | None:
        # While they are open, these files outlast a sandbox that someone destroys.
        with (
            self._open("wait") as end,
            self._open("info") as info,
            self._open("journal/stdout") as stdout,
            self._open("journal/stderr") as stderr,
        ):
            if not _tree.is_readable(end.fileno(), *stop, timeout=timeout):
                return None
            with _tree.explained(self.path):
                end.readall()
                return _read_result(info, stdout, stderr, last)

    def write(self, data: str | bytes) -> None:
        """Input for a run started with `stdin`. It returns when that has been taken."""
        _tree.write(self.path, "stdin", as_bytes(data))

    def close_stdin(self) -> None:
        _tree.control(self.path, "eof")

    def _feed(self, data: bytes, failures: list[OSError], done: int) -> None:
        try:
            self.write(data)
            self.close_stdin()
        except OSError as failure:
            # A command may end without reading all of its input.
            if failure.errno != errno.EPIPE:
                failures.append(failure)
        finally:
            os.close(done)

    def _wait_feeding(self, data: bytes, last: int | None) -> Result:
        """A thread writes, since a process left behind can block that for ever."""
        failures: list[OSError] = []
        fed, done = os.pipe()
        try:
            arguments = (data, failures, done)
            threading.Thread(target=self._feed, args=arguments, daemon=True).start()
            result = self._wait(None, last, fed)
        finally:
            os.close(fed)
        if not result and failures and self.info()["status"] == "running":
            raise failures[0]
        return result or self.wait(last=last)

    def _attend(self, data: str | bytes | None, last: int | None) -> Result:
        try:
            if data is not None:
                return self._wait_feeding(as_bytes(data), last)
            return self.wait(last=last)
        except _tree.Error:
            # If the kill fails too, it is for the same reason.
            with suppress(_tree.Error):
                self.kill()
            raise
        except BaseException:
            self.kill()
            raise

    def signal(self, signal: int | str) -> None:
        word = signal if isinstance(signal, str) else str(int(signal))
        _tree.control(self.path, "signal", word)

    def kill(self, grace: float | None = None) -> None:
        """Returns when its processes are gone. With `grace`, SIGTERM comes first."""
        kill(self.path, grace)


def kill(directory: Path, grace: float | None) -> None:
    _tree.control(directory, "kill", *(("term", _duration(grace)) if grace else ()))


def _read_end(file: io.FileIO, last: int | None) -> bytes:
    """Processes that a run left behind may be adding to the file, so this stops."""
    size = file.seek(0, os.SEEK_END)
    start = file.seek(0 if last is None else max(size - last, 0))
    with open(file.fileno(), "rb", closefd=False) as whole:
        return whole.read(size - start)


def _read_result(
    info_file: io.FileIO, stdout: io.FileIO, stderr: io.FileIO, last: int | None
) -> Result:
    info = json.loads(info_file.readall())
    status = info["exit"] if isinstance(info["exit"], int) else None
    outputs = _read_end(stdout, last), _read_end(stderr, last)
    return Result(info["status"], status, info["reason"], *outputs, info)
