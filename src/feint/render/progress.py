"""Progress bars on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bars(shown: bool) -> Iterator[Callable[[str, int, int, int], None]]:
    """Yields a function of a stage's name, its targets done and in all, and the queries so far."""
    if not shown:
        yield lambda stage, done, total, queries: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn

    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), "{task.fields[queries]:,} queries"
    stages: dict[str, TaskID] = {}
    with Progress(
        "{task.description}",
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bars:

        def show(stage: str, done: int, total: int, queries: int) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage, total=total, queries=queries)
            bars.update(stages[stage], completed=done, queries=queries)

        yield show
