"""The ``uda-lab`` command. Each command imports what it needs when it runs, so that ``--help`` is instant."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lab.errors import LabError

if TYPE_CHECKING:
    from lab.training.run import Run

app = typer.Typer(
    help="Learn, study and apply unsupervised domain adaptation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

RunFolder = Annotated[str, typer.Argument(metavar="RUN", help="A run's folder, or its name in the home folder.")]
Sources = Annotated[list[str] | None, typer.Option(help="Labelled data: a domain's name or a path. Repeatable.")]
Target = Annotated[str | None, typer.Option(help="The data to adapt to: a domain's name or a path.")]
Recipe = Annotated[str, typer.Option(help="quick (minutes on a laptop) or paper (the published protocol).")]
Device = Annotated[str, typer.Option(help="auto, cpu, mps, cuda or cuda:N.")]


def _table(header: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _print_result(run: "Run") -> None:
    from lab.analysis.summary import result_lines

    print(*result_lines(run), f"Run folder: {run.path}", sep="\n")


@app.command()
def train(
    task: Annotated[str | None, typer.Argument(help="A task from `uda-lab tasks`.")] = None,
    source: Sources = None,
    target: Target = None,
    method: Annotated[str | None, typer.Option(help="The adaptation method; docs/methods.md lists them.")] = None,
    recipe: Recipe = "quick",
    backbone: Annotated[str | None, typer.Option(help="resnet18, resnet50, dinov2-small or any timm name.")] = None,
    seed: int = 0,
    device: Device = "auto",
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A new folder for the run.")] = None,
) -> None:
    """Train on a task, or from --source to --target."""
    from lab.config import parse_assignments
    from lab.training.api import train

    request = {"source": source, "target": target, "method": method, "recipe": recipe, "seed": seed, "device": device}
    settings = parse_assignments(assignments or []) | ({"backbone": backbone} if backbone else {})
    _print_result(train(**({"task": task} | request | settings | {"out": out, "progress": True})))  # type: ignore[arg-type]


@app.command()
def resume(run: RunFolder) -> None:
    """Continue a stopped, killed or failed run from its last checkpoint."""
    from lab.training.api import resume

    _print_result(resume(run))


def main() -> None:
    """Run the command. A user's mistake gets a message and exit status 2, with no traceback."""
    try:
        app()
    except LabError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
