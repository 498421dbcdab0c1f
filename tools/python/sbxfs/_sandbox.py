"""Sandboxes: making and finding them, and what can be done with one."""

import errno
import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import _files, _run, _tree
from ._options import Option, option_words
from ._run import Command, Result, Run
from ._tree import AnyPath, Error


def _checkpoint(name: str) -> str:
    return name if name == ".undo" else _tree.check_name(name)


def _path_words(paths: Sequence[str] | None) -> Sequence[str]:
    """A list that came out empty must not mean the whole workspace."""
    if paths is not None and (isinstance(paths, str) or not paths):
        raise ValueError("paths must be a list of one or more, or None for everything")
    return paths or ()


class Sandbox:
    """From `create`, `get` or `fork`. Leaving `with` destroys any but `get`'s."""

    def __init__(self, mount: Path, name: str, *, is_ours: bool = False) -> None:
        self.name = name
        self.path = mount / name
        self.workspace = self.path / "workspace"
        self._mount = mount
        self._is_ours = is_ours

    def __repr__(self) -> str:
        return f"<Sandbox {self.name}>"

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_ours:
            self.destroy()

    def info(self) -> dict[str, Any]:
        return _tree.read_info(self.path)

    def ctl(self, verb: str, *words: str) -> str:
        """Any control file, as in `ctl("stop")`. Returns its result."""
        return _tree.control(self.path, _tree.check_name(verb), *words)

    def set(self, **options: Option) -> None:
        self.ctl("set", *option_words(options))

    def destroy(self, *, force: bool = False) -> None:
        """Returns when it is confirmed gone, with its workspace. It can be repeated."""
        try:
            self.ctl("destroy", "force" if force else "destroy")
        except Error as failure:
            # Without a mount the files are missing too, and nothing is confirmed.
            if failure.errno != errno.ENOENT or not (self._mount / "stats").exists():
                raise
        self._is_ours = False

    def kill(self, grace: float | None = None) -> None:
        """Ends every run."""
        _run.kill(self.path, grace)

    def start(
        self,
        command: Command,
        *,
        stdin: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        **options: AnyPath | None,
    ) -> Run:
        """Starts a script, or a list of arguments that no shell reads.

        `options` are those of a run, such as `cwd`, `user`, `shell` and `stderr`.
        """
        options["stdin"] = "pipe" if stdin else None
        return _run.start(self.path, command, env, timeout, options)

    def run(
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
        """Starts it and waits. If the wait is interrupted, the command is killed."""
        run = self._start_attended(command, input is not None, env, timeout, options)
        return _run.checked(run._attend(input, last), check)

    def _start_attended(
        self,
        command: Command,
        has_input: bool,
        env: Mapping[str, str] | None,
        timeout: float | None,
        options: Mapping[str, AnyPath | None],
    ) -> Run:
        options = {**options, "attended": "yes", "stdin": "pipe" if has_input else None}
        return _run.start(self.path, command, env, timeout, options)

    def read_bytes(self, path: AnyPath, *, limit: int | None = None) -> bytes:
        """`path` is absolute inside, or starts in the workspace. EFBIG past `limit`."""
        with _files.opened(self.path, path, writes=False) as file:
            data = file.read(-1 if limit is None else limit + 1)
        if limit is not None and len(data) > limit:
            raise OSError(errno.EFBIG, f"Larger than {limit} bytes", os.fspath(path))
        return data

    def read_text(self, path: AnyPath, *, limit: int | None = None) -> str:
        return self.read_bytes(path, limit=limit).decode()

    def write(self, path: AnyPath, content: str | bytes) -> None:
        """Creates or replaces a file, and makes its missing parents."""
        data = _run.as_bytes(content)
        with _files.opened(self.path, path, writes=True) as file:
            file.write(data)

    def checkpoint(self, name: str) -> None:
        self.ctl("checkpoint", _tree.check_name(name))

    def restore(self, name: str, paths: Sequence[str] | None = None) -> None:
        self.ctl("restore", _checkpoint(name), *_path_words(paths))

    def diff(self, checkpoint: str = "base") -> bytes:
        """A patch from that checkpoint to the workspace, as `git apply` takes it."""
        return _tree.read(self.path, f"diffs/{_checkpoint(checkpoint)}")

    def apply(
        self,
        dest: AnyPath | None = None,
        *,
        checkpoint: str = "base",
        paths: Sequence[str] | None = None,
    ) -> None:
        """Merges its changes into the project or `dest`, by running `sbxfs apply`."""
        argv = ["sbxfs", "apply", "--from", _checkpoint(checkpoint), str(self.path)]
        argv += [] if dest is None else [os.path.abspath(dest)]
        argv += [] if paths is None else ["--", *_path_words(paths)]
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            raise Error(errno.EIO, done.stderr.decode("utf-8", "replace").strip())

    def fork(self, name: str | None = None, **options: Option) -> "Sandbox":
        name = _invent_name() if name is None else _tree.check_name(name)
        self.ctl("fork", name, *option_words(options))
        return Sandbox(self._mount, f"{self.path.parent.name}/{name}", is_ours=True)


def _invent_name() -> str:
    return f"py-{os.urandom(5).hex()}"


def _check_full_name(name: str) -> None:
    if name.count("/") != 1:
        raise ValueError(
            f"{name!r} is no sandbox: give PROVIDER/NAME, as in local/demo"
        )
    for part in name.split("/"):
        _tree.check_name(part)


def create(
    name: str = "local", *, mount: AnyPath | None = None, **options: Option
) -> Sandbox:
    """Makes PROVIDER/NAME, or with a provider alone, a sandbox with a new name."""
    is_invented = "/" not in name
    name = f"{name}/{_invent_name()}" if is_invented else name
    _check_full_name(name)
    sandbox = Sandbox(_tree.find_mount(mount), name, is_ours=True)
    try:
        _tree.control(sandbox._mount, "create", name, *option_words(options))
    except BaseException:
        # A create goes on after Ctrl-C or a timeout, and nobody else knows this name.
        if is_invented:
            with suppress(Error):
                sandbox.destroy(force=True)
        raise
    return sandbox


def get(name: str, *, mount: AnyPath | None = None) -> Sandbox:
    """The existing sandbox PROVIDER/NAME."""
    _check_full_name(name)
    sandbox = Sandbox(_tree.find_mount(mount), name)
    if not sandbox.path.exists():
        # One that was made elsewhere is known once its provider has been listed.
        with _tree.explained(sandbox.path.parent):
            if sandbox.path.name not in os.listdir(sandbox.path.parent):
                raise Error(errno.ENOENT, f"there is no sandbox {name}")
    return sandbox


def sandboxes(
    provider: str | None = None,
    *,
    labels: Mapping[str, str] | None = None,
    mount: AnyPath | None = None,
) -> list[Sandbox]:
    """Those of one provider or of all, that have all of `labels`."""
    top = _tree.find_mount(mount)
    providers = [_tree.check_name(provider)] if provider else _providers(top)
    found = []
    for each in providers:
        with _tree.explained(top / each):
            found += [Sandbox(top, f"{each}/{name}") for name in os.listdir(top / each)]
    return [sandbox for sandbox in found if _has_labels(sandbox, labels or {})]


def _providers(mount: Path) -> list[str]:
    with _tree.explained(mount):
        return [name for name in os.listdir(mount) if (mount / name / "error").exists()]


def _has_labels(sandbox: Sandbox, labels: Mapping[str, str]) -> bool:
    try:
        return not labels or labels.items() <= sandbox.info()["labels"].items()
    except Error as failure:
        if failure.errno != errno.ENOENT:
            raise
        return False
