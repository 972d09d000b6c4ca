"""Running one function over many items, here or on a Ray cluster."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from amr_core.core.errors import AmrError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def worker_device(device: str | None) -> str | None:
    """The user's choice as a worker must name it: Ray shows each worker its GPU as the only one."""
    return device and device.partition(":")[0]


def cluster_map(
    function: Callable[[Item], Outcome],
    items: Iterable[Item],
    ray_address: str | None = None,
    device: str | None = None,
) -> Iterator[tuple[Item, Outcome]]:
    """Items with their outcomes, as they finish. Ray runs a task again if its worker dies.

    Each task gets a GPU if the cluster has any, unless the user named another kind of `device`.
    """
    if ray_address is None:
        yield from ((item, function(item)) for item in items)
        return
    if ray_address == "local":
        # Ray runs any code that reaches its ports. This switch, read on import and despite its
        # name on every system, keeps them on loopback.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError as error:
        raise AmrError("--ray needs the extra of that name: pip install '.[ray]'.") from error

    try:
        ray.init(
            ray_address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR
        )
    except (ConnectionError, ValueError) as error:
        raise AmrError(f"No Ray cluster answers at {ray_address}.") from error
    try:
        resources = ray.cluster_resources()
        gpus = 1 if resources.get("GPU") and worker_device(device) in (None, "cuda") else 0
        # By default a worker with a GPU exits after each task, and the next loads the model again.
        task: Any = ray.remote(num_cpus=1, num_gpus=gpus, max_calls=0)(lambda item: function(item))
        waiting = iter(items)
        running: dict[Any, Item] = {}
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
