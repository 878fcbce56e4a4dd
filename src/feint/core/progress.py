"""Progress bars on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bars(shown: bool) -> Iterator[Callable[[str, int, int | None, str], None]]:
    """Yields a function of a stage's name, how much is done and in all (if known), and a remark."""
    if not shown:
        yield lambda stage, done, total, remark: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn

    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), "{task.fields[remark]}"
    stages: dict[str, TaskID] = {}
    with Progress(
        "{task.description}",
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bars:

        def show(stage: str, done: int, total: int | None, remark: str) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage, total=total, remark=remark)
            bars.update(stages[stage], completed=done, remark=remark)

        yield show
