"""Sharing an audit's targets among Ray workers."""

import io
import logging
import math
import os
import pickle
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from feint.core.clock import OutOfTime, until
from feint.core.errors import FeintError, InputError
from feint.core.features import as_tensor
from feint.core.ragged import indices
from feint.harness.cascade import Cascade
from feint.harness.docket import Docket
from feint.harness.examiner import Examiner, Progress
from feint.oracle.victim import borrowed

# Each round of an attack has a fixed cost in every shard, so shards are as few as can be.
_LARGEST_SHARD = 4096
_RETRIES = 5


def run_on_workers(
    examiner: Examiner,
    docket: Docket,
    workers: int,
    address: str | None,
    progress: Progress,
    keep: Callable[[], None] | None,
) -> None:
    """Set-up runs here, once. Ray runs a shard again if its worker is lost."""
    places = indices(len(docket.targets), docket.targets)
    count = min(workers * math.ceil(len(places) / (workers * _LARGEST_SHARD)), len(places))
    waiting, done = [places[first::count] for first in range(count)], 0
    running: dict[Any, torch.Tensor] = {}
    with _cluster(workers, address) as ray:
        # If time runs out here, the workers only confirm what a checkpoint held.
        with until(examiner.limit.deadline), suppress(OutOfTime):
            for number in range(len(examiner.suite)):
                examiner.prepare(number, progress)
        shared = ray.put(_packed(ray.cloudpickle, examiner))
        task = ray.remote(num_cpus=1, max_retries=_RETRIES)(_examine)
        while waiting or running:
            while waiting and len(running) < workers:
                shard = waiting.pop()
                running[task.remote(shared, docket[shard])] = shard
            [ready], _ = ray.wait(list(running))
            try:
                docket[shard := running.pop(ready)] = ray.get(ready)
            except ray.exceptions.RayTaskError as error:
                for other in running:
                    ray.cancel(other, force=True)
                raise error.cause from error
            except ray.exceptions.RayError as error:
                raise FeintError(f"Ray lost a shard of targets for good: {error}") from error
            progress("targets", done := done + len(shard), len(places), f"{workers} workers")
            if keep:
                keep()


def _examine(packed: tuple[bytes, list[Any]], docket: Docket) -> Docket:
    torch.set_num_threads(1)
    examiner = pickle.loads(packed[0], buffers=packed[1])
    with torch.no_grad(), borrowed(examiner.setting.victim.model):
        return Cascade(examiner, docket).run()


def _packed(cloudpickle: Any, examiner: Examiner) -> tuple[bytes, list[Any]]:
    """With its tensors as arrays, which all workers of a machine map from one copy."""
    installed = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
    buffers: list[pickle.PickleBuffer] = []

    class Packer(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, item: Any) -> Any:
            if type(item) is torch.Tensor and item.numel() > 2**16 and not item.is_sparse:
                return as_tensor, (item.detach().contiguous().numpy(),)
            return super().reducer_override(item)

    with ExitStack() as undo, io.BytesIO() as file:
        # A worker cannot import the user's own files, so their code travels too.
        model = examiner.setting.victim.model
        home = sys.modules.get(getattr(model, "__module__", ""))
        file_name = getattr(home, "__file__", None) or installed[0]
        if home and not file_name.startswith(installed) and not home.__name__.startswith("feint."):
            cloudpickle.register_pickle_by_value(home)
            undo.callback(cloudpickle.unregister_pickle_by_value, home)
        try:
            Packer(file, protocol=5, buffer_callback=buffers.append).dump(examiner)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"workers need a model and attacks that can be pickled: {error}"
            ) from error
        return file.getvalue(), [np.frombuffer(each.raw(), np.uint8) for each in buffers]


@contextmanager
def _cluster(workers: int, address: str | None) -> Iterator[Any]:
    """The cluster that this process is in, or else the named one, or else a new local one."""
    switches, options = {"RAY_USAGE_STATS_ENABLED": "0"}, dict[str, Any](address=address or "local")
    if address is None:
        # Despite its name, this switch keeps Ray on loopback on every system.
        switches["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        switches["PYTHONPATH"] = os.pathsep.join(sys.path)
        options |= {
            "num_cpus": workers,
            "include_dashboard": False,
            "_node_ip_address": "127.0.0.1",
        }
    with ExitStack() as undo:
        with patch.dict(os.environ, switches):
            try:
                import ray

                if not ray.is_initialized():
                    if address is None:  # Ray reads the switch when it is first imported.
                        constants = ray._private.ray_constants
                        undo.enter_context(patch.object(constants, "ENABLE_RAY_CLUSTER", False))
                    ray.init(logging_level=logging.ERROR, **options)
                    undo.callback(ray.shutdown)
            except ImportError as error:
                raise InputError("workers need Ray; install feint with its extra, ray") from error
            except (ConnectionError, ValueError) as error:
                raise InputError(f"cannot join Ray at {options['address']}: {error}") from error
        yield ray
