"""Where a command's question is answered, and what is shown meanwhile."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from cautio.interface.text import at_least, at_most

# What is being done, and the share of it that is done if that is known.
Report = Callable[[str, float | None], None]
AUDITING, SOLVING = "Auditing", "Solving"


def closing_in(low: float, high: float) -> str:
    return f"Between {at_least(low)} and {at_most(high)}"


class Answerer(Protocol):
    def upload(self, log: Path, options: dict[str, Any]) -> Any: ...

    def upload_model(self, file: Path) -> Any: ...

    def ask(self, kind: str, request: dict[str, Any]) -> Any: ...

    def close(self) -> None: ...


class RefusedError(Exception):
    """With a sentence for people, and a problem document if the service gave one."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.problem = problem


@contextmanager
def answerer(url: str | None) -> Iterator[Answerer]:
    """The bar is on standard error, and only on a terminal."""
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Starting", total=None)

        def report(stage: str, share: float | None) -> None:
            bar.update(task, description=stage, total=1.0 if share else None, completed=share)

        if url:
            from cautio.cli.remote import Remote

            opened: Answerer = Remote(url, report)
        else:
            from cautio.cli.local import Local

            opened = Local(report)
        with closing(opened):
            yield opened
