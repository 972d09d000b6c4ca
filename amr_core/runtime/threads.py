"""Sharing a CPU's cores among independent pieces of work."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from threading import Barrier
from typing import TypeVar

import torch

from amr_core.runtime.devices import CPU
from amr_core.runtime.loading import exclusive

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def thread_map(
    function: Callable[[Item], Outcome], items: Iterable[Item], device: torch.device = CPU
) -> Iterator[Outcome]:
    """Outcomes in order. The next items are made while the present ones are worked on.

    A core to each item is much faster than all cores on each small product in turn. A GPU takes
    one item at a time.
    """
    function = exclusive(device)(function)
    items, cores = iter(items), torch.get_num_threads()
    first = list(islice(items, 2))
    if len(first) < 2 or (cores == 1 and device.type == "cpu"):  # as in a worker itself
        yield from map(function, chain(first, items))
        return
    workers = cores if device.type == "cpu" else 1
    pool, running = _pool(workers, os.getpid()), deque[Future[Outcome]]()
    try:
        for item in chain(first, items):
            running.append(pool.submit(function, item))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    """Threads in which torch uses one core each. A forked `process` needs new ones."""
    pool, cores, barrier = ThreadPoolExecutor(workers), torch.get_num_threads(), Barrier(workers)

    def keep_to_one_core(_: int) -> None:
        torch.get_num_threads()  # a thread's first call takes on the default
        torch.set_num_threads(1)
        barrier.wait()

    list(pool.map(keep_to_one_core, range(workers)))
    torch.set_num_threads(cores)  # it also sets the default for threads yet to start
    return pool
