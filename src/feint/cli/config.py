"""The TOML file that can hold any option."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from feint.cli.precedence import Settings, still_standing
from feint.core.errors import InputError
from feint.core.files import read_limited

_MOST_BYTES = 2**24
_SECTIONS = ("data", "threat", "audit")
_PATHS = ("graph", "model", "weights", "out", "data_dir", "targets")
_PARAMETERS = {
    "range": "range_",
    "ranges": "range_",
    "sum": "sum_",
    "sums": "sum_",
    "attacks": "attack",
    "categories": "category",
    "columns": "column",
    "undirected": "directed",
}


def _read_config(context: typer.Context, path: Path | None) -> None:
    """Make the file's settings the command's defaults."""
    if path is None:
        return
    try:
        top = tomllib.loads(read_limited(path, _MOST_BYTES).decode("utf-8-sig"))
    except (UnicodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error
    # One file serves several commands, so it may hold any command's options.
    commands = context.find_root().command.commands.values()  # type: ignore[attr-defined]
    known = {each.name: each for command in commands for each in command.params}
    data, threat, audit = (
        _settings(top.pop(name), known, path) if isinstance(top.get(name), dict) else {}
        for name in _SECTIONS
    )
    settings = _settings(top, known, path)
    for stronger in (data | threat, audit if context.info_name == "audit" else {}):
        settings = still_standing(settings, stronger) | stronger
    context.default_map = settings


Config = Annotated[
    Path | None,
    typer.Option(
        callback=_read_config, is_eager=True, help="A TOML file that holds any of these options."
    ),
]


def without_overruled(context: typer.Context, values: Settings) -> Settings:
    """A command's values, less those from the file that the command line contradicts."""
    sources = {name: context.get_parameter_source(name) for name in values}
    typed = {
        name: values[name]
        for name, source in sources.items()
        if source is not None and source.name == "COMMANDLINE"
    }
    in_file = dict(context.default_map or {})
    standing = still_standing(in_file, typed)
    changed = {
        name: standing.get(name)
        for name in in_file
        if name in values and name not in typed and standing.get(name) != in_file[name]
    }
    return values | changed


def _settings(table: dict[str, Any], known: dict[str, Any], path: Path) -> Settings:
    """One table's values as they would be typed, under the names of the parameters."""
    settings: Settings = {}
    for key, value in table.items():
        option = key.lower().replace("-", "_")
        name = _PARAMETERS.get(option, option)
        if name not in known or name == "config":
            raise InputError(f"{path}: {key!r} is not an option; --help lists them")
        if name in settings:
            raise InputError(f"{path}: {key!r} sets an option that is already set")
        if option == "undirected":
            if not isinstance(value, bool):
                raise InputError(f"{path}: {key!r} must be true or false")
            value = not value
        if isinstance(value, dict):
            value = [f"{column}={_text(each)}" for column, each in value.items()]
        if known[name].multiple:
            value = list(map(str, value if isinstance(value, list) else [value]))
        elif isinstance(value, list):
            raise InputError(f"{path}: {key!r} takes one value")
        elif name in _PATHS:
            value = _beside(path, name, str(value))
        elif not isinstance(value, bool):
            value = str(value)
        settings[name] = value
    return settings


def _beside(config: Path, name: str, value: str) -> str:
    """A path starts from the file's folder. Words such as `cora` and `all` are left alone."""
    if name == "targets" and value in ("test", "all"):
        return value
    if name == "out" or (config.parent / value.rsplit(":", 1)[0]).exists():
        return str(config.parent / value)
    return value


def _text(value: Any) -> str:
    return ":".join(map(str, value)) if isinstance(value, list) else str(value)
