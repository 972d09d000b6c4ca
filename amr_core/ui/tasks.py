"""Long work that goes on through a reload or a cut connection, and stops when nobody waits."""

import threading
import time
from collections.abc import Callable, Generator, Hashable
from concurrent.futures import Future, wait
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any

PATIENCE = 120  # seconds for which work goes on without anyone asking for it
_INTERVAL = 0.25  # seconds between two reports

Report = Callable[[Any], None]


class StoppedError(Exception):
    """Nobody waits for the work any longer."""


@dataclass
class _Task:
    outcome: Future = field(default_factory=Future)
    progress: Any = None
    followers: dict[str, tuple[str, float]] = field(default_factory=dict)  # job, and last asked


class Tasks:
    """Runs at most `count` at once. Those who ask for the same key share one task."""

    def __init__(self, count: int) -> None:
        self._running: dict[Hashable, _Task] = {}
        self._slots = threading.Semaphore(count)
        self._lock = threading.Lock()

    def follow(
        self, key: Hashable, work: Callable[[Report], Any], visitor: str, job: str
    ) -> Generator[Any, None, Any]:
        """Yield what `work` last reported, again and again, and return its outcome.

        A visitor's later job takes the place of the earlier one, which a reload has cut off.
        """
        with self._lock:
            if (task := self._running.get(key)) is None:
                task = self._running[key] = _Task()
                # ZeroGPU finds the visitor's quota in the context.
                threading.Thread(
                    target=copy_context().run, args=(self._run, key, task, work)
                ).start()
            task.followers[visitor] = job, time.monotonic()
        while not wait([task.outcome], _INTERVAL).done:
            with self._lock:
                if task.followers.get(visitor, ("",))[0] != job:
                    raise StoppedError
                task.followers[visitor] = job, time.monotonic()
            yield task.progress
        return task.outcome.result()

    def stop(self, job: str) -> None:
        with self._lock:
            for task in self._running.values():
                task.followers = {who: its for who, its in task.followers.items() if its[0] != job}

    def _run(self, key: Hashable, task: _Task, work: Callable[[Report], Any]) -> None:
        def leave() -> None:
            if self._running.get(key) is task:
                del self._running[key]

        def report(progress: Any) -> None:
            with self._lock:
                task.progress, oldest = progress, time.monotonic() - PATIENCE
                is_wanted = any(asked > oldest for _, asked in task.followers.values())
                if not (is_wanted and threading.main_thread().is_alive()):
                    leave()
                    raise StoppedError

        try:
            try:
                with self._slots:
                    report(None)
                    outcome = work(report)
            finally:
                with self._lock:
                    leave()
        except Exception as error:
            task.outcome.set_exception(error)
        else:
            task.outcome.set_result(outcome)
