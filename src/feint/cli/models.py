"""The models that a command can name."""

import importlib.util
import inspect
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from feint.core.errors import InputError, ModelError
from feint.data.stock import STOCK_MODELS, train_stock_model
from feint.defences.stored import load_model


def named_model(name: str, weights: Path | None, data: Any, seed: int) -> Any:
    file, _, member = name.rpartition(":")
    if file.lower().endswith(".py"):
        model = _from_code(Path(file), member)
        if weights and not isinstance(model, torch.nn.Module):
            raise InputError(f"--weights needs a torch.nn.Module, and {name} is not one")
        return load_model(weights, model, data.get("feature_names")) if weights else model
    if weights:
        raise InputError("--weights goes with --model file.py:name")
    if name.lower().endswith(".pt2"):
        return _Exported(Path(name))
    if name.lower().endswith(".safetensors"):
        return load_model(name, columns=data.get("feature_names"))
    if name.lower() in STOCK_MODELS:
        return train_stock_model(name.lower(), data, seed)
    raise InputError(
        f"--model must be file.py:name, a .pt2 file from torch.export, a .safetensors file "
        f"from feint harden, or one of {', '.join(STOCK_MODELS)}; it is {name!r}"
    )


def _from_code(path: Path, member: str) -> Any:
    """A model, or a class or function that makes one from no arguments."""
    if not path.is_file():
        raise InputError(f"--model names {path}, which is not a file")
    specification = importlib.util.spec_from_file_location(f"feint_model_{path.stem}", path)
    assert specification and specification.loader
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    sys.path.insert(0, str(path.resolve().parent))  # As for a script, so it finds its neighbours.
    try:
        specification.loader.exec_module(module)
        model = getattr(module, member)
        if inspect.isclass(model) or (inspect.isfunction(model) and not _needs_arguments(model)):
            model = model()
    except (Exception, SystemExit) as error:
        raise ModelError(
            f"{path}: loading {member!r} raised {type(error).__name__}: {error}"
        ) from error
    return model


def _needs_arguments(function: Any) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(each.default is each.empty for each in parameters)


class _Exported(torch.nn.Module):
    """Passes on the edge values that the program was exported with, by position or by name."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        try:
            program = torch.export.load(path)
        except Exception as error:
            raise InputError(
                f"{path}: it cannot be read as a torch.export file: {error}"
            ) from error
        first = program.graph_signature.user_inputs[0]
        x = next(node.meta["val"] for node in program.graph.nodes if node.name == first)
        if isinstance(x.shape[0], int):
            raise ModelError(
                f"{path} was exported for one size of graph, so it takes no fakes. Export it with "
                "dynamic_shapes=({0: torch.export.Dim.AUTO}, {1: torch.export.Dim.AUTO})"
            )
        self.inner, self._extras = program.module(), program.graph_signature.user_inputs[2:]
        self._by_name = bool(program.example_inputs and program.example_inputs[1])

    def forward(self, x: Tensor, edge_index: Tensor, **values: Tensor) -> Tensor:
        taken = {str(name): values[str(name)] for name in self._extras}
        return (
            self.inner(x, edge_index, **taken)
            if self._by_name
            else self.inner(x, edge_index, *taken.values())
        )
