"""The ``uda-lab`` command. Each command imports what it needs when it runs, so that ``--help`` is instant."""

import io
import sys
import time
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lab.errors import DataError, DataWarning, LabError, in_terms, shortages_explained
from lab.process import collect_seldom, command_line

if TYPE_CHECKING:
    from lab.runs.run import Run

app = typer.Typer(
    help="Learn, study and apply unsupervised domain adaptation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

RunFolder = Annotated[str, typer.Argument(metavar="RUN", help="A run's folder, or its name in the home folder.")]
Sources = Annotated[list[str] | None, typer.Option(help="Labelled data: a domain's name or a path. Repeatable.")]
Targets = Annotated[
    list[str] | None, typer.Option(help="The data to adapt to: a domain's name or a path. Each gets its own run.")
]
Recipe = Annotated[str, typer.Option(help="quick (minutes on a laptop) or paper (the published protocol).")]
Device = Annotated[str, typer.Option(help="auto, cpu, mps, cuda or cuda:N.")]
OtherDevice = Annotated[str | None, typer.Option(help="auto, cpu, mps, cuda or cuda:N; by default the run's own.")]
Backbone = Annotated[str | None, typer.Option(help="resnet18, resnet50, dinov2-small or any timm name.")]
Labels = Annotated[str | None, typer.Option(help="Classes as shared/source-private/target-private: 10/10/11.")]
Universal = Annotated[bool, typer.Option("--universal", help="The target may hold new classes: allow 'unknown'.")]
LabelColumn = Annotated[str | None, typer.Option(help="A table's column of labels.")]
IdColumn = Annotated[str | None, typer.Option(help="A table's column of row names.")]
Roles = Annotated[
    list[str] | None,
    typer.Option("--role", metavar="NAME=ROLE", help="A column's role: number, category, label, id or ignored."),
]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting. Repeatable.")]
Seeds = Annotated[list[str] | None, typer.Option("--seed", "--seeds", help="Such as 0,1,2.")]


def _table(header: list[str], rows: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))  # a user's text is not markup
    with (console := Console(width=10_000)).capture() as text:  # wide, so that a path stays whole to be copied
        console.print(table)
    print(*map(str.rstrip, text.get().splitlines()), sep="\n")


def _listed(texts: list[str] | None) -> list[Any]:
    return [part.strip() for text in texts or () for part in text.split(",")]


def _each(targets: list[str] | None) -> list[str | None]:
    return [*dict.fromkeys(targets)] if targets else [None]


def _settings(assignments: list[str] | None, **flags: object) -> dict[str, Any]:
    from lab.config import parse_assignments

    return parse_assignments(assignments or []) | {name: value for name, value in flags.items() if value}


def _roles(texts: list[str] | None) -> dict[str, str]:
    return {text.rpartition("=")[0].strip(): text.rpartition("=")[2].strip() for text in texts or ()}


def _finish(run: "Run") -> None:
    """Print the result. A run on a user's own data also gets its predictions and its report."""
    from lab.analysis.summary import result_lines

    print(*result_lines(run), f"Run folder: {run.path}", sep="\n")
    if run.summary and not run.config.task:
        from lab.analysis.trust import report
        from lab.jobs.deliver import deliver

        predictions, page = deliver(run)
        print("", *report(run).lines(), "", f"Predictions: {predictions}", f"Report: {page}", sep="\n")


@app.command("app")
def dashboard(
    port: Annotated[int | None, typer.Option(help="8501, or the next free one.")] = None,
    browser: Annotated[bool, typer.Option(help="Open it in a browser.")] = True,
) -> None:
    """Open the dashboard, on 127.0.0.1."""
    from lab.dashboard.server import serve

    serve(port, browser)


@app.command()
def train(
    task: Annotated[str | None, typer.Argument(help="A task from `uda-lab tasks`.")] = None,
    source: Sources = None,
    target: Targets = None,
    method: Annotated[str | None, typer.Option(help="A name such as muda, or my_file.py:MyMethod.")] = None,
    recipe: Recipe = "quick",
    backbone: Backbone = None,
    labels: Labels = None,
    universal: Universal = False,
    label_column: LabelColumn = None,
    id_column: IdColumn = None,
    roles: Roles = None,
    seed: int = 0,
    device: Device = "auto",
    assignments: Assignments = None,
    out: Annotated[Path | None, typer.Option(help="A new folder for the run.")] = None,
    tensorboard: Annotated[Path | None, typer.Option(help="A folder for TensorBoard's event files.")] = None,
    preview: Annotated[bool, typer.Option("--preview", help="Describe the data, and do not train.")] = False,
) -> None:
    """Train on a task, or from --source to --target."""
    from lab.runs.api import start
    from lab.training.callbacks import TensorBoard
    from lab.training.resolve import resolve
    from lab.training.setup import problem_for

    request: dict[str, Any] = {
        "task": task,
        "source": source,
        "method": method,
        "recipe": recipe,
        "seed": seed,
        "device": device,
    }
    flags = {"labels": labels, "universal": universal, "label_column": label_column, "id_column": id_column}
    request |= _settings(assignments, backbone=backbone, roles=_roles(roles), **flags)
    began, configs = time.monotonic(), [resolve(target=one, **request) for one in _each(target)]
    for number, config in enumerate(configs, start=1):
        problem = problem_for(config)
        if preview or not task:
            from lab.analysis.preview import preview as look

            print(in_terms("\n".join(look(config, problem).lines()), "command"), flush=True)
        if not preview:
            part = f"{number}-{Path(config.target).stem}" * (len(configs) > 1)  # several runs get a folder each
            callbacks = [TensorBoard(tensorboard / part)] if tensorboard else []
            _finish(start(config, problem, out and out / part, began=began, callbacks=callbacks))
        began = time.monotonic()


@app.command()
def resume(
    run: RunFolder,
    method: Annotated[str | None, typer.Option(help="my_file.py:MyMethod, if the run used one.")] = None,
    device: OtherDevice = None,
) -> None:
    """Continue a stopped, killed or failed run from its last checkpoint."""
    from lab.methods import requested_method
    from lab.runs.api import resume

    if method:
        requested_method(method)
    _finish(resume(run, device=device))


@app.command()
def predict(
    run: RunFolder,
    path: Annotated[Path, typer.Argument(help="An image, a folder, zip or list of them, arrays or a table.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = Path("predictions.csv"),
    device: OtherDevice = None,
) -> None:
    """Classify new inputs from the target domain."""
    from lab.runs.predictions import write_predictions
    from lab.runs.run import load_run

    print(f"Wrote {write_predictions(load_run(run, device=device), [path], out):,} predictions to {out}")


@app.command()
def report(
    run: RunFolder,
    out: Annotated[Path | None, typer.Option(help="The HTML file to write.")] = None,
    device: OtherDevice = None,
) -> None:
    """Say whether adaptation helped, without target labels."""
    from lab.analysis.trust import report
    from lab.jobs.deliver import write_report
    from lab.runs.run import load_run

    opened = load_run(run, device=device)
    print(*report(opened).lines(), f"Report: {write_report(opened, out)}", sep="\n")


@app.command()
def ask(
    run: RunFolder,
    count: Annotated[int, typer.Option("--count", "-n", help="How many samples.")] = 20,
    out: Annotated[Path, typer.Option(help="A new CSV file.")] = Path("to-label.csv"),
) -> None:
    """List the target samples whose labels would help most, for you to fill in."""
    from lab.runs.run import load_run
    from lab.store.files import csv_text, write_text

    if out.exists():  # even an earlier list, since it may hold labels by now
        raise DataError(f"{out} already exists, and your files are never changed. Choose another name.")
    asked = (opened := load_run(run)).ask(count)
    write_text(out, csv_text(asked))
    print(f"Wrote {len(asked)} samples to {out}. Fill in its column 'label' with one of: {', '.join(opened.classes)}.")
    print(f"Then: {command_line('teach', run, out)}")


@app.command()
def teach(
    run: RunFolder,
    labels: Annotated[
        Path | None, typer.Argument(help="The table from ask, filled in. By default, the labels that the target has.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A new folder for the new run.")] = None,
    device: OtherDevice = None,
) -> None:
    """Train a new run that also learns from your labels of target samples."""
    from lab.runs.run import load_run

    _finish(load_run(run).teach(labels, out, device))


@app.command()
def export(run: RunFolder, out: Annotated[Path, typer.Option(help="The file to write.")] = Path("model.onnx")) -> None:
    """Write the adapted model as ONNX, with its class names and preprocessing."""
    from lab.runs.export import export
    from lab.runs.run import load_run

    print(f"Wrote {out}. In onnxruntime its scores are within {export(load_run(run), out):.1g} of the run's.")


@app.command()
def sweep(
    tasks: Annotated[list[str] | None, typer.Argument(help="Tasks, or patterns such as 'office31-*'.")] = None,
    source: Sources = None,
    target: Targets = None,
    methods: Annotated[list[str] | None, typer.Option("--method", "--methods", help="Such as muda,dann.")] = None,
    seeds: Seeds = None,
    recipe: Recipe = "quick",
    backbone: Backbone = None,
    labels: Labels = None,
    universal: Universal = False,
    label_column: LabelColumn = None,
    id_column: IdColumn = None,
    roles: Roles = None,
    device: Device = "auto",
    assignments: Assignments = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Runs at a time; by default one a GPU or core.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the runs.")] = None,
    results: Annotated[Path | None, typer.Option(help="A CSV file for one row a run.")] = None,
    tables: Annotated[
        list[Path] | None, typer.Option("--table", help="A .md, .csv or .tex file for methods × tasks. Repeatable.")
    ] = None,
    against: Annotated[str | None, typer.Option(help="The method that the table tests the others against.")] = None,
    select: Annotated[
        str | None, typer.Option(help="Choose among the settings by ensv, snd, infomax, iwv, dev or source.")
    ] = None,
) -> None:
    """Run tasks × methods × seeds × settings, skipping finished runs. Commas separate the values to sweep."""
    from lab.analysis.summary import comparison_cells, departures
    from lab.analysis.validation import ON_SOURCE, check_selector
    from lab.jobs.sweeps import complete, grid
    from lab.paper.cells import format_for, render
    from lab.paper.records import has_scores, records
    from lab.store.files import check_output, csv_text, write_text

    if results:
        check_output(results, "task,method,recipe,backbone,")
    formats = {path: format_for(path) for path in tables or ()}
    data: list[Any] = _listed(tasks)
    data += [{"source": source, "target": one} for one in _each(target)] if source or target or not data else []
    given = _settings(assignments, backbone=backbone, labels=labels, universal=universal, hold_out=select in ON_SOURCE)
    settings = {key: _listed([str(value)]) for key, value in given.items()}
    settings |= _settings([], label_column=label_column, id_column=id_column, roles=_roles(roles))
    configs = grid(data, _listed(methods) or [None], _listed(seeds) or [0], settings, recipe=recipe, device=device)
    if select:
        check_selector(select, configs)
    outcome = complete(configs, workers, scheduler, out)
    _table(*comparison_cells(outcome.runs))
    print(f"{len(outcome.runs)} runs finished, {outcome.reused} of them earlier; {len(outcome.failures)} failed.")
    if results:
        write_text(results, csv_text(records(outcome.runs)))
    for run in outcome.select(select) if select else ():
        print(f"{select} chose for {run.title}, {run.config.method}: {' '.join(departures(run))} ({run.path})")
    if formats or has_scores(outcome.runs):
        compared = outcome.table(select, against)
        print(f"\n{render(compared)}", end="")
        for path, file_format in formats.items():
            write_text(path, render(compared, file_format))
    raise typer.Exit(1 if outcome.failures else 0)


@app.command()
def table(
    number: Annotated[int, typer.Argument(metavar="N", help="1 to 5.")],
    file_format: Annotated[str, typer.Option("--format", help="markdown, csv or latex.")] = "markdown",
    recorded: Annotated[bool, typer.Option(help="Include the results that ship with the lab.")] = True,
    out: Annotated[Path | None, typer.Option(help="A file to write in place of the screen.")] = None,
) -> None:
    """Print a table of the MUDA paper, with the figures measured here beside those that it cites."""
    from lab.paper.cells import OPENINGS, render
    from lab.paper.tables import paper_table
    from lab.runs.run import list_runs
    from lab.store.files import check_output, write_text

    text = render(paper_table(number, list_runs(), recorded), file_format)
    if out:
        check_output(out, *OPENINGS)
        write_text(out, text)
    else:
        print(text, end="")


@app.command()
def figures(
    numbers: Annotated[list[int] | None, typer.Argument(metavar="[N]...", help="1 to 9; all by default.")] = None,
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("figures"),
    task: Annotated[str | None, typer.Option(help="By default the paper's, or the nearest that is present.")] = None,
    recipe: Recipe = "quick",
    device: Device = "auto",
    assignments: Assignments = None,
    seeds: Seeds = None,
    images: Annotated[bool, typer.Option(help="Write PNG, SVG and PDF too, where that is installed.")] = True,
    shareable: Annotated[bool, typer.Option("--shareable", help="Show only images that may be published.")] = False,
) -> None:
    """Regenerate the MUDA paper's figures, reusing finished runs."""
    from lab.jobs.figures import write_figures

    options: dict[str, Any] = {"task": task, "recipe": recipe, "device": device, "seeds": _listed(seeds)}
    options = _settings(assignments) | options
    write_figures(out, numbers or (), images, shareable=shareable, **options)
    print(f"Wrote them to {out}")


@app.command()
def tasks() -> None:
    """List the tasks, say whose data is present, and how to get the rest."""
    from lab.data.benchmarks.catalogue import DOMAINS, instructions
    from lab.data.benchmarks.tasks import TASKS

    _table(["Task", "Data"], [[name, task.readiness()] for name, task in TASKS.items()])
    for how in instructions(DOMAINS):
        print(f"\n{', '.join(how.domains)}: {'Downloaded on first use. By hand: ' * how.downloads}{how}")


@app.command()
def runs() -> None:
    """List the runs, newest first."""
    from lab.analysis.summary import headline
    from lab.runs.run import list_runs, unlisted

    found, rows = list_runs(), []
    for run in found:
        name = "".join(character if character.isprintable() else " " for character in run.name)
        rows.append([name, run.config.recipe, str(run.config.seed), run.status.state, headline(run), str(run.path)])
    if rows:
        _table(["Name", "Recipe", "Seed", "State", "Result", "Folder"], rows)
    else:
        print("There are no runs yet. Try: uda-lab train moons")
    for path in unlisted(found):
        print(f"Damaged, or from a newer version: {path}")


def _show_warning(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
    kind = "Note" if issubclass(category, DataWarning) else category.__name__
    print(f"{kind}: {in_terms(message, 'command')}", file=sys.stderr)


def main() -> None:
    """Run the command. A user's mistake gets a message and exit status 2, with no traceback."""
    collect_seldom()
    warnings.showwarning = _show_warning
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a console that lacks ± or → must not end the command
    try:
        with shortages_explained():
            app()
    except (LabError, OSError) as error:
        print(f"Error: {in_terms(error, 'command')}", file=sys.stderr)
        sys.exit(2)
