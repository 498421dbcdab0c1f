"""Sandboxes for agents, through the files of an sbxfs mount.

    with sbxfs.create(project=".") as box:
        print(box.run("make test").stdout)

`sbxfs.aio` has the same for asyncio.
"""

from ._options import Option
from ._run import CommandFailed, NoExitStatus, Result, Run, RunError, TimedOut
from ._sandbox import Sandbox, create, get, sandboxes
from ._tree import Error, find_mount

__all__ = [
    "CommandFailed",
    "Error",
    "NoExitStatus",
    "Option",
    "Result",
    "Run",
    "RunError",
    "Sandbox",
    "TimedOut",
    "create",
    "find_mount",
    "get",
    "sandboxes",
]
