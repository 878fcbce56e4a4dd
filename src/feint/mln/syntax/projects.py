"""pracmln's projects: zip files whose members are named as it does, `name.pracmln:model.mln`."""

import re
import zipfile
import zlib
from os import PathLike
from pathlib import Path, PurePosixPath

from feint.core.errors import InputError

_IN_PROJECT = re.compile(r"(.*\.pracmln):(.+)", re.IGNORECASE)
_FOLDERS = ("mlns", "emlns", "dbs")
_MOST_SETTINGS_BYTES = 2**20
_MOST_LISTED = 20
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError, EOFError)


def is_in_project(path: str | PathLike[str]) -> bool:
    return bool(_IN_PROJECT.fullmatch(str(path)))


def file_of(path: str | PathLike[str]) -> str:
    """The file on disk that holds it."""
    return found[1] if (found := _IN_PROJECT.fullmatch(str(path))) else str(path)


def beside(path: Path, name: str) -> Path:
    """Where an `#include` in this file leads."""
    return Path(f"{file_of(path)}:{name}") if is_in_project(path) else path.parent / name


def member(path: str | PathLike[str], most_bytes: int) -> bytes:
    project = file_of(path)
    name = str(path)[len(project) + 1 :]
    try:
        with zipfile.ZipFile(project) as archive:
            names = archive.namelist()
            places = [name, *(f"{folder}/{name}" for folder in _FOLDERS)]
            if (place := next((each for each in places if each in names), None)) is None:
                raise InputError(f"{project}: it has no {name}. It holds {_contents(names)}")
            if archive.getinfo(place).file_size > most_bytes:
                raise InputError(f"{path}: unpacked, it is past the limit of {most_bytes:,} bytes")
            with archive.open(place) as file:
                return file.read(most_bytes)
    except _ZIP_ERRORS as error:
        raise InputError(f"{project}: it cannot be read as a zip file ({error})") from error


def dialect_hint(path: str | PathLike[str]) -> str:
    """By the project's settings, which are searched as text: pracmln runs them as code."""
    try:
        settings = member(f"{file_of(path)}:query.conf", _MOST_SETTINGS_BYTES)
    except InputError:
        settings = b""
    if found := re.search(rb"""grammar['"]\s*:\s*u?['"](Standard|PRAC)Grammar""", settings):
        return f"--dialect {'prac' if found[1] == b'PRAC' else 'pracmln'}"
    return "--dialect pracmln, or prac if its variables start with ?"


def refuse_if_zipped(path: str | PathLike[str]) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (OSError, *_ZIP_ERRORS):
        return
    if not str(path).lower().endswith(".pracmln"):
        kind = "a zipped pracmln project" if "query.conf" in names else "a zip file"
        raise InputError(f"{path}: it is {kind}; unpack it first")
    raise InputError(
        f"{path}: it is a zipped pracmln project. Name one of its files, as {path}:NAME, and pass "
        f"{dialect_hint(path)}. It holds {_contents(names)}"
    )


def _contents(names: list[str]) -> str:
    paths = [PurePosixPath(name) for name in names]
    files = sorted(path.name for path in paths if path.parent.name in _FOLDERS)
    listed = ", ".join(files[:_MOST_LISTED]) + ", ..." * (len(files) > _MOST_LISTED)
    return listed or "no programs or databases"
