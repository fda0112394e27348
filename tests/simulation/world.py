"""Virtual time, and processes that can be paused and killed. Each process is an event loop."""

import asyncio
import contextlib
import heapq
import itertools
import logging
import random
import traceback
from collections import deque

MAX_STEPS = 1_000_000


class Violation(Exception):
    def __init__(self, invariant, text):
        super().__init__(f"{invariant}: {text}")
        self.invariant = invariant


class World:
    """Runs one callback at a time, in an order that only the seed decides."""

    def __init__(self, seed):
        self.random, self.now, self.trace = random.Random(seed), 0.0, []
        self.ready, self.timers, self.serials = deque(), [], itertools.count()
        self.violation, self.steps, self.processes = None, 0, []
        self.outside = self.current = Process(self, "world")  # It never pauses or dies.

    def note(self, who, text):
        self.trace.append(f"{self.now:9.4f}  {who:<9} {text}")

    def fail(self, invariant, text):
        """Not raised, since the code under test might catch it."""
        if self.violation is None:
            self.violation = Violation(invariant, text)
            self.note("VIOLATED", self.violation)

    def crash(self, who, text, error):
        if error:
            self.note(who, "".join(traceback.format_exception(error)).rstrip())
        self.fail("no bug", f"{who}: {text}: {error!r}")

    def after(self, delay_s, callback, *args):
        return self.outside.call_later(delay_s, callback, *args)

    def span(self, shortest_s, longest_s):
        """A duration. Each order of magnitude is as likely as the next."""
        return shortest_s * (longest_s / shortest_s) ** self.random.random()

    def run(self, main):
        """Until `main` returns, or an invariant is violated."""
        ready, timers, ended = self.ready, self.timers, []
        self.outside.spawn(main).add_done_callback(ended.append)
        asyncio._set_running_loop(self.outside)
        while not ended and self.violation is None:
            if not ready:
                self.now = max(self.now, timers[0][0])
                while timers and timers[0][0] <= self.now:
                    ready.append(heapq.heappop(timers)[2])
            self._step(ready.popleft())

    def _step(self, handle):
        process = handle.process
        if handle.callback is None or not process.is_alive:
            return
        if process.held is not None:
            process.held.append(handle)
            return
        if process is not self.current:
            self.current = process
            asyncio._set_running_loop(process)
        self.steps += 1
        if self.steps > MAX_STEPS:
            self.fail("no bug", f"{process.name} spins")
        try:
            handle.callback(*handle.args)
        except Exception as error:
            process.call_exception_handler({"message": "a callback failed", "exception": error})

    @contextlib.contextmanager
    def tracing_logs(self):
        handler, level = _Log(self), logging.root.level
        logging.root.addHandler(handler)
        logging.root.setLevel(logging.INFO)
        try:
            yield
        finally:
            logging.root.setLevel(level)
            logging.root.removeHandler(handler)

    def close(self):
        """Unwind every coroutine now, or the collector would do so in a later schedule."""
        self.trace = []
        for process in self.processes:
            process.is_alive = False
        for process in self.processes:
            asyncio._set_running_loop(process)
            while process.tasks:
                coroutine = process.tasks.pop().get_coro()
                while getattr(coroutine, "cr_frame", None):
                    with contextlib.suppress(BaseException):
                        coroutine.close()  # It fails at each `await` in a `finally`.
        asyncio._set_running_loop(None)


class _Log(logging.Handler):
    def __init__(self, world):
        super().__init__()
        self._world = world

    def emit(self, record):
        who = self._world.current.name
        if record.exc_info:
            self._world.crash(who, record.getMessage(), record.exc_info[1])
        else:
            self._world.note(who, record.getMessage())


class Handle:
    __slots__ = ("args", "callback", "process")

    def __init__(self, process, callback, args):
        self.process, self.callback, self.args = process, callback, args

    def cancel(self):
        self.callback = self.args = None


class Future(asyncio.Future):
    """Sets of futures would otherwise be in the order of their addresses."""

    def __hash__(self):
        return self.serial


class Task(asyncio.Task):
    def __init__(self, coroutine, loop, serial):
        self.serial = serial
        super().__init__(coroutine, loop=loop)

    def __hash__(self):
        return self.serial


class Process(asyncio.AbstractEventLoop):
    """A killed process runs nothing more, not even a `finally`."""

    def __init__(self, world, name):
        self.world, self.name = world, name
        self.is_alive, self.held = True, None
        self.tasks = []  # Kept, so that a dead process's coroutines are not unwound.
        self.at_exit = []
        world.processes.append(self)

    def pause(self):
        self.held = self.held or []

    def resume(self):
        held, self.held = self.held, None
        self.world.ready.extend(held or ())

    def kill(self):
        if self.is_alive:
            self.is_alive = False
            for callback in self.at_exit:
                callback()

    def spawn(self, coroutine):
        """A task whose failure is a violation."""

        def check(task):
            if not task.cancelled() and task.exception():
                failure = {"message": "a task failed", "exception": task.exception()}
                self.call_exception_handler(failure)

        task = self.create_task(coroutine)
        task.add_done_callback(check)
        return task

    def call_exception_handler(self, context):
        if self.is_alive:
            self.world.crash(self.name, context["message"], context.get("exception"))

    def time(self):
        return self.world.now

    def call_soon(self, callback, *args, context=None):
        self.world.ready.append(handle := Handle(self, callback, args))
        return handle

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.world.now + delay, callback, *args)

    def call_at(self, when, callback, *args, context=None):
        handle = Handle(self, callback, args)
        heapq.heappush(self.world.timers, (when, next(self.world.serials), handle))
        return handle

    def create_future(self):
        future = Future(loop=self)
        future.serial = next(self.world.serials)
        return future

    def create_task(self, coro, *, name=None, context=None):
        self.tasks.append(task := Task(coro, self, next(self.world.serials)))
        return task

    def run_in_executor(self, executor, function, *args):
        """A thread's work is done in one step, a moment later."""

        async def work():
            await asyncio.sleep(0.001)
            return function(*args)

        return self.create_task(work())

    def get_debug(self):
        return False

    def is_closed(self):
        return False

    def is_running(self):
        return True
