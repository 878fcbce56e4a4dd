"""Listing all that a model does to its inputs in one call, or refusing where that is in doubt.

A graph convolution counts as one step, so nothing but torch's and PyG's own code may run inside
one. That is checked on the call stack of each operation, which no hook or patch can hide from.
"""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils._device import DeviceContext
from torch.utils._python_dispatch import TorchDispatchMode

from feint.core.graph import Graph
from feint.core.proofs import NotUnderstoodError, check_unaltered
from feint.oracle.forms import as_arrays, with_adjacency
from feint.oracle.victim import Victim

# A size that layers seldom have, so that the axis of nodes can be told from all others.
_NODES = 37
_LIBRARIES = {"torch", "torch_geometric", "torch_scatter", "pyg_lib", *sys.stdlib_module_names}


@dataclass(frozen=True)
class Step:
    """`doer` is a function of torch or a graph convolution. A step that raised has no result."""

    doer: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    result: Any

    @property
    def title(self) -> str:
        if isinstance(self.doer, Module):
            return type(self.doer).__name__
        owner = getattr(self.doer, "__self__", self.doer)
        name = getattr(owner, "__name__", None) or getattr(self.doer, "__name__", str(self.doer))
        return name.strip("_")


@dataclass(frozen=True)
class Recording:
    """`precision` is the machine epsilon of the coarsest floats that the model worked in."""

    x: Tensor
    edge_index: Tensor
    steps: list[Step]
    returned: Any
    precision: float


def record(victim: Victim, graph: Graph) -> Recording:
    """One call on a small graph. Raises `NotUnderstoodError`."""
    if victim.derived:
        raise NotUnderstoodError("it reads stored graph features")
    if victim.form is with_adjacency:
        raise NotUnderstoodError("it reads an adjacency matrix")
    if victim.form is as_arrays:
        raise NotUnderstoodError("it works on NumPy arrays")
    recorder = _Recorder()
    rows = graph.rows(graph.nodes.new_zeros(_NODES + 4 * (graph.width == _NODES)))
    x = recorder.watched(rows)
    edge_index = recorder.watched(graph.edge_index.new_tensor([[0, 1], [1, 0]]))
    values = {name: graph.edge_values[name][[0, 0]] for name in victim.keywords}
    with (
        warnings.catch_warnings(action="ignore"),
        _uncompiled(),
        register_module_forward_pre_hook(recorder.enter),
        register_module_forward_hook(recorder.leave, with_kwargs=True) as hook,
        _Unseen(recorder),
        recorder,
    ):
        try:
            returned = victim.model(x, edge_index, **values)
        except (Exception, SystemExit) as error:
            recorder.doubts.append(f"it fails on a small graph: {error}")
    # Torch leaves this behind, and then warns of a global hook on every call of a compiled model.
    torch.nn.modules.module._global_forward_hooks_with_kwargs.pop(hook.id, None)
    if recorder.layer_frames:
        recorder.doubts.append("it carries on after an error inside a layer")
    if recorder.doubts:
        raise NotUnderstoodError(recorder.doubts[0])
    return Recording(x, edge_index, recorder.steps, returned, recorder.precision)


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(each)


def _uncompiled() -> AbstractContextManager[Any]:
    """A compiled model runs as it was written. Nothing is compiled unless Dynamo is imported."""
    if "torch._dynamo" not in sys.modules:
        return nullcontext()
    return torch.compiler.set_stance("force_eager")


class _Recorder(TorchFunctionMode):
    """It notes doubts and does not raise them, since the model could catch an error."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.doubts: list[str] = []
        self.layer_frames: list[FrameType] = []
        self.precision, self.is_running = 0.0, False
        self._thread = thread = threading.get_ident()
        doubts = self.doubts

        class Watched(Tensor):
            """A mode sees only its own thread, but a subclass is asked in all of them."""

            @classmethod
            def __torch_function__(cls, *call: Any, **named: Any) -> Any:
                if threading.get_ident() != thread:
                    doubts.append("it hands tensors to another thread")
                return super().__torch_function__(*call, **named)

        self._watched = Watched

    def watched(self, tensor: Tensor) -> Tensor:
        return tensor.as_subclass(self._watched)

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        is_step = not self.layer_frames and func is not Tensor.dim
        if self.layer_frames:
            self._check_callers(sys._getframe(1))
        if is_step:  # Noted before it runs: a model could learn from an error, and carry on.
            self.steps.append(Step(func, args, kwargs or {}, None))
        self._check_overrides(types)
        self.is_running = True
        try:
            result = func(*args, **kwargs or {})
        finally:
            self.is_running = False
        if isinstance(result, Tensor) and result.is_floating_point():
            self.precision = max(self.precision, torch.finfo(result.dtype).eps)
        if is_step:
            self.steps[-1] = replace(self.steps[-1], result=result)
        return result

    def enter(self, module: Module, arguments: Any) -> None:
        if self._is_convolution(module):
            self.layer_frames.append(sys._getframe(1))
            try:
                check_unaltered(module, own_global_hooks=2)
            except NotUnderstoodError as error:
                self.doubts.append(str(error))

    def leave(self, module: Module, arguments: Any, keywords: Any, result: Any) -> None:
        if self._is_convolution(module):
            self.layer_frames.pop()
            if not self.layer_frames:
                self.steps.append(Step(module, arguments, keywords, result))

    def _is_convolution(self, module: Module) -> bool:
        layers = sys.modules.get("torch_geometric.nn.conv")
        in_own_thread = threading.get_ident() == self._thread
        return in_own_thread and layers is not None and isinstance(module, layers.MessagePassing)

    def _check_overrides(self, types: Any) -> None:
        """A tensor subclass or a mode below this one could give any operation another meaning."""
        modes = _get_current_function_mode_stack()
        if (
            not set(types) <= {self._watched, Tensor, torch.nn.Parameter}
            or any(not isinstance(mode, DeviceContext) for mode in modes)
            or torch._C._len_torch_dispatch_stack() > 1
        ):
            self.doubts.append("it overrides torch's operations")

    def _check_callers(self, frame: FrameType | None) -> None:
        while frame is not None and frame is not self.layer_frames[0]:
            if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
                self.doubts.append(f"{frame.f_code.co_name} runs inside one of its layers")
                return
            frame = frame.f_back


class _Unseen(TorchDispatchMode):
    """Notices operations that go past the recorder, as those of TorchScript or C++ do."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if not self._recorder.is_running:
            self._recorder.doubts.append(f"it runs {func} outside Python")
        return func(*args, **kwargs or {})
