"""A digest of all that a model is made of: its code, and every value that the code can reach."""

import hashlib
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

import feint

# These are known by their versions. Any other code is read.
_LIBRARIES = {"feint", "numpy", "pandas", "scipy", "sklearn", "torch", "torch_geometric"}
_MOST_PARTS = 2_000_000
_PLAIN = str | bytes | int | float | complex | range | slice | torch.dtype | torch.device | None


def release_digest() -> str:
    """Of feint's version and its source, which between releases changes without the version."""
    sources = sorted(Path(feint.__file__).parent.rglob("*.py"))
    return digest_of([feint.__version__, *(path.read_bytes() for path in sources)]) or ""


def digest_of(root: Any) -> str | None:
    """`None` if some part cannot be read, so that nothing is known to be the same."""
    digest, waiting = hashlib.sha256(), [root]
    seen: dict[int, tuple[int, Any]] = {}  # It holds each part, so that no id is used twice.
    try:
        while waiting:
            part = waiting.pop()
            if isinstance(part, _PLAIN):
                digest.update(part if isinstance(part, bytes) else ascii(part).encode())
            elif id(part) in seen:
                digest.update(f"@{seen[id(part)][0]}".encode())
            elif len(seen) < _MOST_PARTS:
                seen[id(part)] = len(seen), part
                parts = list(_parts(part))
                digest.update(f"{type(part).__qualname__}({len(parts)}".encode())
                waiting += parts
            else:
                return None
            digest.update(b",")
    except Exception:
        return None
    return digest.hexdigest()


def _parts(thing: Any) -> Iterable[Any]:
    if isinstance(thing, torch.Tensor):
        return _tensor_parts(thing.detach())
    if type(thing) is np.ndarray and not thing.dtype.hasobject:
        fields = thing.dtype.names  # The padding between fields holds nothing but noise.
        if fields:
            return [(name, thing[name]) for name in fields]
        return str(thing.dtype), thing.shape, hashlib.sha256(thing.tobytes()).digest()
    if type(thing) in (list, tuple):
        return thing
    if type(thing) is dict:
        return [part for pair in thing.items() for part in pair]
    if type(thing) in (set, frozenset):
        return sorted(thing, key=repr)
    if isinstance(thing, CodeType):
        return thing.co_code, thing.co_consts, thing.co_names
    if isinstance(thing, MethodType):
        return thing.__func__, thing.__self__
    if isinstance(thing, FunctionType):
        return _function_parts(thing)
    if isinstance(thing, type):
        return _class_parts(thing)
    if isinstance(thing, ModuleType):  # The values that are read in it come with the reader.
        if library := _library_of(thing.__name__):
            return thing.__name__, library
        file = getattr(thing, "__file__", None)
        return thing.__name__, file and Path(file).read_bytes()
    if isinstance(thing, staticmethod | classmethod):
        return [thing.__func__]
    if isinstance(thing, property):
        return [thing.fget]
    if isinstance(thing, torch.fx.GraphModule):  # Its graph is what its code was written from.
        constants = {k: v for k, v in vars(thing).items() if isinstance(v, torch.Tensor)}
        hooks = [*thing._forward_pre_hooks.values(), *thing._forward_hooks.values()]
        # An exported program's guards only check the shapes of its inputs.
        children = {k: v for k, v in thing._modules.items() if k != "_guards_fn"}
        return thing.code, constants, thing._parameters, thing._buffers, children, hooks
    if isinstance(thing, torch.nn.Module):
        # PyG's inspector is a cache of signatures, and hooks are keyed by a running count.
        state = {k: v for k, v in vars(thing).items() if k != "inspector"}
        in_order = {
            k: list(v.values()) for k, v in state.items() if "hooks" in k and hasattr(v, "values")
        }
        return type(thing), state | in_order
    if hasattr(thing, "__wrapped__"):
        return type(thing), thing.__wrapped__, getattr(thing, "__dict__", None)
    if isinstance(thing, re.Pattern):
        return thing.pattern, thing.flags
    if isinstance(thing, np.ufunc):
        return [thing.__name__]
    recipe = thing.__reduce_ex__(4)
    if isinstance(recipe, str):
        return [recipe]
    return [type(thing), *(list(each) if isinstance(each, Iterator) else each for each in recipe)]


def _tensor_parts(tensor: torch.Tensor) -> Iterable[Any]:
    if tensor.layout is not torch.strided:
        entries = tensor.to_sparse_coo().coalesce()
        return tuple(tensor.shape), entries.indices(), entries.values()
    content = tensor.cpu().contiguous().flatten().view(torch.uint8).numpy()
    return tensor.dtype, tuple(tensor.shape), hashlib.sha256(content.data).digest()


def _function_parts(function: FunctionType) -> Iterator[Any]:
    closed = [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
    yield closed
    if library := _library_of(function.__globals__.get("__name__", "")):
        yield library, function.__code__.co_qualname
        return
    yield function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)
    # Any name in its code may be a global, an import, or an attribute of a module that it reads.
    names = sorted(set(_names(function.__code__)))
    found = [function.__globals__[name] for name in names if name in function.__globals__]
    found += [sys.modules[name] for name in names if name in sys.modules]
    modules = [each for each in [*found, *closed] if isinstance(each, ModuleType)]
    for module in modules:
        if not _library_of(module.__name__):
            members = [vars(module)[name] for name in names if name in vars(module)]
            found += members
            modules += [m for m in members if isinstance(m, ModuleType) and m not in modules]
    yield found


def _class_parts(kind: type) -> Iterator[Any]:
    library = _library_of(kind.__module__)
    yield library, kind.__qualname__, kind.__bases__
    for name, member in sorted(vars(kind).items()):
        if isinstance(member, FunctionType):  # Even a library's method may have been replaced.
            is_read = not (library and _library_of(member.__globals__.get("__name__", "")))
        else:
            is_read = not library and not name.startswith(("__", "_abc_"))
        if is_read:
            yield name, member


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _names(each)


def _library_of(module: str) -> str | None:
    """Its package and version, if that is all there is to know of it."""
    package = module.partition(".")[0]
    if package in _LIBRARIES:
        return f"{package} {sys.modules[package].__version__}"
    return f"{module} {sys.version}" if package in sys.stdlib_module_names else None
