"""For tests/bench/clients: prints the median microseconds of a run in each way."""

import asyncio
import json
import statistics
import subprocess
import sys
import time

import sbxfs
from sbxfs import aio

name, tries = sys.argv[1], int(sys.argv[2])
loop = asyncio.new_event_loop()
plain, asynchronous = sbxfs.get(name), loop.run_until_complete(aio.get(name))
pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def ask(method, **params):
    request = {"jsonrpc": "2.0", "id": time.monotonic_ns(), "method": method}
    print(json.dumps({**request, "params": params}), file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())["result"]


def through_mcp():
    result = ask("tools/call", name="run", arguments={"command": "/bin/true"})
    assert not result["isError"], result


ways = {
    lambda: subprocess.run(["sbxfs", "run", name, "--", "/bin/true"], check=True): [],
    through_mcp: [],
    lambda: plain.run(["/bin/true"], check=True): [],
    lambda: loop.run_until_complete(asynchronous.run(["/bin/true"], check=True)): [],
}
with subprocess.Popen(["sbxfs", "mcp", name], **pipes) as server:
    ask("initialize", protocolVersion="2025-11-25")
    for _ in range(tries):
        for way, times in ways.items():
            start = time.perf_counter()
            way()
            times.append(time.perf_counter() - start)
print(*(round(statistics.median(times) * 1e6) for times in ways.values()))
