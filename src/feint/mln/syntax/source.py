"""Files as text without comments, and errors that name their place."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any, cast

from feint.core.errors import InputError
from feint.mln.dialects import STRING
from feint.mln.syntax import projects

PathName = str | PathLike[str]
MOST_CHARACTERS = 2**30
_STRING_OR_COMMENT = re.compile(rf"({STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)


def listed(given: object) -> list[Any]:
    """None, one or several, as a list."""
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def read_text(path: PathName) -> str:
    try:
        with _opened(path) as binary, io.TextIOWrapper(binary, "utf-8-sig") as file:
            text = file.read(MOST_CHARACTERS + 1)
    except UnicodeError as error:
        projects.refuse_if_zipped(path)
        raise InputError(f"{path}: it is not UTF-8 text; save it as that ({error})") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    if text.startswith("PK\x03\x04"):
        projects.refuse_if_zipped(path)
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"{path}: it is longer than the limit of {MOST_CHARACTERS:,} characters")
    return text


def _opened(path: PathName) -> IO[bytes]:
    if projects.is_in_project(path):
        return io.BytesIO(projects.member(path, MOST_CHARACTERS))
    if str(path).lower().endswith(".gz"):
        return cast(IO[bytes], gzip.open(path))
    return Path(path).open("rb")


def without_comments(text: str, name: PathName) -> str:
    """Line numbers stay as they were."""

    def kept(found: re.Match[str]) -> str:
        if found[0].startswith("/*") and not found[0].endswith("*/"):
            line = text.count("\n", 0, found.start()) + 1
            raise InputError(f"{name}:{line}: this comment is never closed")
        return found[1] or " " + "\n" * found[0].count("\n")

    return _STRING_OR_COMMENT.sub(kept, text) if "/" in text else text


@contextmanager
def at(place: str) -> Iterator[None]:
    """Turns a `ValueError` into an `InputError` that starts with this place."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{place}: {error}") from error
    except RecursionError as error:
        raise InputError(f"{place}: this is nested too deeply") from error
