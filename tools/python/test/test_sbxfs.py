"""Started by tests/mount/python.sh, with a mount and in an empty directory."""

import asyncio
import errno
import inspect
import os
import signal
import threading
import time
import unittest
from pathlib import Path

import sbxfs
from sbxfs import aio


def live_runs(box):
    statuses = box.path.glob("runs/py-*/status")
    return [each for each in statuses if each.read_text() in ("new\n", "running\n")]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


class Plain(unittest.TestCase):
    def setUp(self):
        self.box = sbxfs.create(env={"GIVEN": "a b"}, labels={"suite": "plain"})
        self.addCleanup(self.box.destroy)

    def test_results(self):
        script = r'echo "$GIVEN $OWN $PWD"; printf "\377" >&2; exit 3'
        result = self.box.run(script, env={"OWN": "x\ny"}, cwd=Path("/tmp"))
        self.assertEqual((result.exit, result.ok), (3, False))
        self.assertEqual(result.stdout, "a b x\ny /tmp\n")
        self.assertEqual((result.stderr_bytes, result.stderr), (b"\xff", "\ufffd"))
        self.assertEqual(self.box.run(["printf", "<%s>", "", "$x"]).stdout, "<><$x>")
        self.assertEqual(self.box.run("seq 1000", last=5).stdout, "1000\n")
        self.box.run("kept=1", shell="one")
        self.assertEqual(self.box.run("echo $kept", shell="one").stdout, "1\n")

    def test_input(self):
        data = bytes(range(256)) * 8192
        self.assertEqual(self.box.run("cat", input=data).stdout_bytes, data)
        self.assertEqual(self.box.run("cat", input="").stdout, "")
        self.assertTrue(self.box.run("true", input=data).ok)
        self.assertTrue(self.box.run("exec 3<&0; sleep 600 <&3 &", input=data).ok)

    def test_bad_ends_are_raised(self):
        with self.assertRaisesRegex(sbxfs.CommandFailed, "exited with 1: why"):
            self.box.run("echo why >&2; false", check=True)
        with self.assertRaises(sbxfs.TimedOut):
            self.box.run("sleep 600", timeout=0.05)
        with self.assertRaises(sbxfs.NoExitStatus) as raised:
            self.box.run("yes", output_limit="4")
        self.assertEqual(raised.exception.result.stdout, "y\ny\n")

    def test_mistakes_are_named_and_leave_nothing(self):
        with self.assertRaisesRegex(sbxfs.Error, "memroy") as raised:
            sbxfs.create(memroy="1G")
        self.assertEqual(raised.exception.errno, errno.EINVAL)
        with self.assertRaisesRegex(sbxfs.Error, "timeuot"):
            self.box.run("true", timeuot="1")
        with self.assertRaisesRegex(sbxfs.Error, "no sandbox local/absent"):
            sbxfs.get("local/absent")
        with self.assertRaisesRegex(sbxfs.Error, "not an sbxfs mount"):
            sbxfs.create(mount=".")
        for mistake in (
            lambda: sbxfs.get("local/.."),
            lambda: self.box.run("true", cwd="a\nlogin"),
            lambda: self.box.run(["a\0b"]),
            lambda: self.box.run("true", timeout=0),
            lambda: self.box.restore("base", []),
            lambda: self.box.diff("../info"),
        ):
            self.assertRaises(ValueError, mistake)
        self.assertEqual(live_runs(self.box), [])
        self.assertEqual([each.name for each in sbxfs.sandboxes()], [self.box.name])

    def test_a_run_in_the_background(self):
        run = self.box.start("cat; sleep 600", stdin=True)
        run.write("hello")
        self.assertEqual(next(run.follow()), b"hello")
        run.close_stdin()
        self.assertRaises(TimeoutError, run.wait, 0)
        run.signal(signal.SIGTERM)
        self.assertEqual((run.wait().exit, run.output()), (143, b"hello"))

    def test_ctrl_c_kills_the_command(self):
        def interrupt():
            until((self.box.workspace / "up").exists)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        self.assertRaises(KeyboardInterrupt, self.box.run, ": >up; sleep 600")
        self.assertEqual(live_runs(self.box), [])

    def test_files_stay_inside(self):
        host = Path("host-file").absolute()
        host.write_text("the host's")
        self.box.write("a/b/c d", "é\r\n")
        self.box.run(f"ln -s $PWD/a /tmp/a; ln -s {host} host; mkfifo fifo", check=True)
        self.assertEqual(self.box.read_text("/tmp/a/b/c d"), "é\r\n")
        for path in (host, "host", "../status", "/../status"):
            self.assertRaises(FileNotFoundError, self.box.read_bytes, path)
        self.assertRaises(IsADirectoryError, self.box.read_bytes, "a")
        self.assertRaisesRegex(OSError, "regular", self.box.read_bytes, "fifo")
        self.assertRaisesRegex(
            OSError, "Larger", self.box.read_bytes, "a/b/c d", limit=3
        )

    def test_with_destroys_only_what_it_made(self):
        with sbxfs.get(self.box.name) as same, same.fork(labels={"try": "1"}) as copy:
            found = sbxfs.sandboxes(labels={"try": "1"})
            self.assertEqual([each.name for each in found], [copy.name])
        self.assertEqual((self.box.path.exists(), copy.path.exists()), (True, False))

    def test_a_project_with_a_key(self):
        os.mkdir("app")
        os.environ["TEST_KEY"] = "the-real-value"
        secrets = {"TEST_KEY": ["api.example.org"]}
        with sbxfs.create(project="app", secrets=secrets, allow=[]) as box:
            placeholder = box.run("echo $TEST_KEY | tee a b").stdout.strip()
            self.assertNotIn(placeholder, ("", "the-real-value"))
            box.checkpoint("both")
            box.run("rm a")
            box.restore("both", ["a"])
            self.assertIn(b"+++ b/b\n", box.diff())
            box.apply(paths=["a"])
            self.assertEqual(os.listdir("app"), ["a"])
            Path("app/b").write_text("mine\n")
            self.assertRaisesRegex(sbxfs.Error, "conflict", box.apply)


class Asynchronous(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        self.box = await aio.create()
        self.addAsyncCleanup(self.box.destroy)

    def test_it_has_every_plain_method(self):
        def methods(kind):
            return {
                name: list(inspect.signature(method).parameters)
                for name, method in vars(kind).items()
                if not name.startswith("_")
            }

        self.assertEqual(methods(aio.Sandbox), methods(sbxfs.Sandbox))
        self.assertEqual(methods(aio.Run), methods(sbxfs.Run))

    async def test_more_waits_than_a_pool_has_threads(self):
        runs = [await self.box.start("exec cat", stdin=True) for _ in range(40)]
        waits = asyncio.gather(*(run.wait() for run in runs))
        self.assertEqual((await self.box.run("cat", input="free")).stdout, "free")
        await self.box.kill()
        self.assertEqual({result.status for result in await waits}, {"killed"})

    async def cancel(self, work, once=None):
        task = asyncio.ensure_future(work)
        await asyncio.sleep(0)
        if once:
            await asyncio.to_thread(until, once)
        task.cancel()
        with self.assertRaises(asyncio.CancelledError):
            await task

    async def test_a_cancelled_call_leaves_nothing(self):
        await self.cancel(self.box.run("sleep 600"))
        unread = self.box.run(": >up; sleep 600", input=bytes(2**21))
        await self.cancel(unread, (self.box.workspace / "up").exists)
        self.assertEqual(live_runs(self.box), [])
        await self.cancel(aio.create())
        self.assertEqual(len(await aio.sandboxes("local")), 1)

    async def test_a_cancelled_wait_spares_the_run(self):
        run = await self.box.start("cat", stdin=True)
        await self.cancel(run.wait())
        await self.cancel(anext(run.follow()))
        await run.write("still here")
        await run.close_stdin()
        self.assertEqual(b"".join([x async for x in run.follow()]), b"still here")

    async def test_a_result_outlasts_its_sandbox(self):
        script = "echo said; : >up; sleep 600"
        task = asyncio.ensure_future(self.box.run(script))
        await asyncio.to_thread(until, (self.box.workspace / "up").exists)
        await self.box.destroy()
        result = await task
        self.assertEqual((result.status, result.stdout), ("killed", "said\n"))


if __name__ == "__main__":
    unittest.main()
