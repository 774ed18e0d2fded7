"""The docs' tables of measured results, made from assets/. ``generate.py`` puts them into the pages."""

import pandas as pd

from lab.methods import BASELINES
from lab.paper.cells import mean_and_spread, number, render
from lab.paper.comparison import UNADAPTED, compare, unadapted
from lab.paper.records import recorded
from lab.paper.tables import TABLES, paper_table
from lab.store.paths import assets


def _short(tasks: pd.Series) -> pd.Series:
    """Tasks as the papers name them. Where each domain is the target in turn, the sources are left out."""
    tasks = tasks.str.replace(r"office31-(\w)\w+-to-(\w)\w+", lambda m: f"{m[1]}→{m[2]}".upper(), regex=True)
    names = {"mnist-to-usps": "MNIST→USPS", "usps-to-mnist": "USPS→MNIST"}
    return tasks.replace(names).str.replace(r".*\+.* to ", "→", regex=True)


def _results(files: str, *filters: str) -> pd.DataFrame:
    """The rows of ``a+b`` that pass each of the filters, which read ``column=pattern``."""
    table = recorded(*files.split("+"))
    for column, pattern in (text.split("=") for text in filters):
        table = table[table[column].str.match(pattern)]
    return table.assign(task=_short(table["task"]))


def compared(files: str, *filters: str) -> str:
    """The table that a sweep gives, from recorded results."""
    table = compare(_results(files, *filters))
    return render(table.loc[:, (table != "–").any()])


def headline() -> str:
    """The README's table."""
    digits, office = _results("digits+muda-plus", "task=(mnist-to-usps|usps-to-mnist)$"), _results("office31")
    cited = pd.concat([paper_table(n, shipped=False).set_index("Method").loc["MUDA"] for n in (1, 2)]).str[:4]
    groups = {
        "MNIST→USPS": (digits[digits["task"] == "MNIST→USPS"], f"{cited['M*→U*']}, on another test split"),
        "USPS→MNIST": (digits[digits["task"] == "USPS→MNIST"], cited["U→M"]),
        "Office-31, frozen ResNet-50": (
            office[office["backbone"].str.match("resnet50")],
            f"{cited['Mean']}, fine-tuned",
        ),
        "Office-31, frozen DINOv2-S": (office[office["backbone"].str.match("dinov2")], ""),
    }
    rows = []
    for name, (results, published) in groups.items():
        means = pd.concat([unadapted(results), results]).groupby("method")["target_accuracy"].mean().map(number)
        other = " †" * (results.loc[results["method"].isin(["muda", "muda-plus"]), "network"].nunique() > 1)
        rivals = means[means.index.isin(BASELINES)].astype(float)
        best = f"{means[rivals.idxmax()]} (`{rivals.idxmax()}`)" if len(rivals) else ""
        rows.append((name, means[UNADAPTED], means["muda"], means["muda-plus"] + other, best, published))
    columns = ["Task", "No adaptation", "`muda`", "`muda-plus`", "Best baseline", "Cited for MUDA's full recipe"]
    return render(pd.DataFrame(rows, columns=columns))


def mean_of(files: str, score: str, *filters: str) -> str:
    """One line for each method, with a score's mean over all tasks and seeds."""
    results = _results(files, *filters)
    means = pd.concat([unadapted(results, score), results]).groupby("method", sort=False)[score].mean().map(number)
    means = means.drop("source-only", errors="ignore")
    return render(means.rename(lambda name: "No adaptation" if name == UNADAPTED else f"`{name}`").to_frame().T)


def beside_cited(name: str) -> str:
    """The `paper` recipe's results on the tasks of Table 1, under those that the paper cites."""
    results, cited = recorded(name), paper_table(1, shipped=False).set_index("Method")
    columns = {column: task for column, task in TABLES[1][1].items() if task in set(results["task"])}
    results = pd.concat([unadapted(results), results[results["method"] != "source-only"]])
    rows = [{"": f"{method}, cited"} | dict(cited.loc[method, list(columns)]) for method in ("Source-only", "MUDA")]
    for method in (UNADAPTED, "adabn", "muda"):
        scores = results[results["method"] == method].groupby("task")["target_accuracy"]
        rows.append(
            {"": f"{method}, measured"} | {c: mean_and_spread(scores.get_group(t), 0) for c, t in columns.items()}
        )
    return render(pd.DataFrame(rows))


def beside_published(*methods: str) -> str:
    """Mean accuracy on Office-31 with a frozen ResNet-50, beside the fine-tuned figures of the MUDA paper's Table 2."""
    results, cited = (
        _results("office31", "backbone=resnet50"),
        paper_table(2, shipped=False).set_index("Method")["Mean"],
    )
    means = results.groupby(["method", "seed"])[["target_accuracy_before", "target_accuracy"]].mean()
    rows = [
        (f"`{name}`", len(own := means.loc[name]), *(mean_and_spread(own[key], len(own)) for key in own))
        + (cited.get(name.upper(), "–"),)
        for name in methods
    ]
    return render(pd.DataFrame(rows, columns=["Method", "Seeds", "Its own start", "Measured", "Cited"]))


def commonness(name: str) -> str:
    """H-score against ξ, as the mean over tasks."""
    results = _results(name)
    heads = {
        row.labels: f"{row.labels}, ξ = {row.commonness:.2f}" for row in results.sort_values("commonness").itertuples()
    }
    results = pd.concat([unadapted(results, "h_score"), results[results["method"] != "source-only"]])
    means = results.astype({"h_score": float}).pivot_table("h_score", "method", "labels", sort=False)[list(heads)]
    return render(means.map(number).rename(columns=heads).rename_axis("Method").reset_index())


def terms(name: str) -> str:
    """UAN's ablation, as the mean over tasks."""
    results = _results(name)
    scores = {"h_score": "H-score", "shared_accuracy": "Shared", "unknown_accuracy": "Unknown", "auroc": "AUROC"}
    kept = results["settings"].str.removeprefix("terms=").replace("", "both").rename("`terms`")
    return render(
        results.groupby(kept, sort=False)[list(scores)].mean().map(number).rename(columns=scores).reset_index()
    )


def trials(kind: str) -> str:
    """The search for each method's quick recipe, one cell a trial."""
    table = pd.read_csv(assets() / "tuning.csv").query("kind == @kind").fillna({"head": ""})
    longer = (" long" * int(steps > table["steps"].min()) for steps in table["steps"])
    cells = [
        f"{row.head[:1].upper()} {row.value:g}{long}: {number(row.accuracy)}".strip()
        for row, long in zip(table.itertuples(), longer, strict=True)
    ]
    table = table.assign(cell=cells, trial=table.groupby("method").cumcount() + 1, Method="`" + table["method"] + "`")
    return render(table.pivot_table("cell", "Method", "trial", "first", sort=False).add_prefix("Trial ").reset_index())


def skada() -> str:
    """The lab's baselines beside skada's, on the pairs and the seed that skada was run on."""
    theirs = pd.read_csv(assets() / "skada.csv")
    ours = recorded("office31").query("seed == 0 and backbone.str.match('resnet50')")
    both = theirs.merge(ours).rename(columns={"target_accuracy": "The lab", "accuracy": "skada"})
    untuned = both[both.groupby("task")["method"].transform("size") > 1]
    every = both[both.groupby("method")["task"].transform("size") == 6]
    rows = pd.concat([untuned, every.assign(method=every["method"] + ", all six pairs")])
    return render(rows.groupby("method")[["The lab", "skada"]].mean().map(number).rename_axis("Method").reset_index())


def selection() -> str:
    """The points of target accuracy that each score's choice loses against the best one."""
    table = pd.read_csv(assets() / "selection.csv", index_col=["task", "method"])
    losses = table.drop(columns="oracle").rsub(table["oracle"], axis=0)
    photos = losses.index.get_level_values("task").str.startswith("office31")
    parts = {
        f"{name}, {what}": losses[rows].agg(how)
        for name, rows in (("Office-31", photos), ("USPS→MNIST", ~photos))
        for what, how in (("mean", "mean"), ("worst", "max"))
    }
    shown = pd.DataFrame(parts).map(number, na_action="ignore").fillna("–")
    return render(shown.rename_axis("Chosen by").reset_index())


MAKERS = (compared, headline, mean_of, beside_cited, beside_published, commonness, terms, trials, skada, selection)
