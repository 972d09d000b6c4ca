"""Running one function over many items, here or on a Ray cluster."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from amr_core.errors import AmrError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

CPUS_PER_TASK = 1


def each(
    function: Callable[[Item], Outcome], items: Iterable[Item], ray_address: str | None = None
) -> Iterator[tuple[Item, Outcome]]:
    """Items with their outcomes, as they finish. Ray runs a task again if its worker dies."""
    if ray_address is None:
        yield from ((item, function(item)) for item in items)
        return
    try:
        import ray
    except ImportError as error:
        raise AmrError("--ray needs the extra of that name: pip install '.[ray]'.") from error

    try:
        ray.init(ray_address, include_dashboard=False, log_to_driver=False, logging_level="ERROR")
    except (ConnectionError, ValueError) as error:
        raise AmrError(f"No Ray cluster answers at {ray_address}.") from error
    try:
        resources = ray.cluster_resources()
        gpus = 1 if resources.get("GPU") else 0
        task = ray.remote(num_cpus=CPUS_PER_TASK, num_gpus=gpus)(lambda item: function(item))
        waiting, running = iter(items), {}
        while True:
            # Only a few tasks are sent ahead, so that finished features never pile up in memory.
            for item in islice(waiting, 2 * int(resources.get("CPU", 1)) - len(running)):
                running[task.remote(item)] = item
            if not running:
                return
            (done,), _ = ray.wait(list(running))
            yield running.pop(done), ray.get(done)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    finally:
        ray.shutdown()
