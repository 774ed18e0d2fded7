"""Refill the docs' generated blocks from the config and from assets/: python docs/generate.py

A block lies between ``<!-- name arguments -->`` and ``<!-- end -->``.
"""

import re
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import pandas as pd
from docstrings import reference
from measured import MAKERS
from report_tables import claims, confidence, field, ranges

from lab.analysis.summary import SCORES
from lab.config import GROUPS
from lab.methods import BUILT_IN, find_method
from lab.paper.cells import mean_and_spread, render
from lab.paper.gallery import shipped_figures
from lab.paper.records import recorded

DOCS = Path(__file__).parent
BLOCK = re.compile(r"(<!-- (?!end)(\w+)(.*?) -->\n).*?(<!-- end -->)", re.DOTALL)


def _meaning(field: Any) -> str:
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    return field.description + (f" One of {', '.join(f'`{choice}`' for choice in choices)}." if choices else "")


def settings() -> str:
    """The config's fields, group by group."""
    rows = [
        (str(group.__doc__).rstrip(".") * (number == 0), f"`{name}`", _meaning(field))
        for group in GROUPS
        for number, (name, field) in enumerate(group.model_fields.items())
    ]
    return render(pd.DataFrame(rows, columns=["Group", "Setting", "Meaning"]))


def options() -> str:
    """Each method's own settings."""
    fields = [(name, *item) for name in BUILT_IN for item in find_method(name).Options.model_fields.items()]
    rows = [(f"`{method}`", f"`{name}`", field.default, _meaning(field)) for method, name, field in fields]
    return render(pd.DataFrame(rows, columns=["Method", "Option", "Default", "Meaning"]))


def gallery() -> str:
    """The committed figures."""
    return "".join(
        f"\n### Figure {record['number']}. {record['title']}\n\n![{record['title']}](../assets/figures/{path.name})\n\n"
        f"*{record['caption']}*\n\n**The paper's claim.** {record['claim']}\n\n**Here.** {record['verdict']}\n"
        for record, path in ((kept.record, kept.picture) for kept in shipped_figures())
    )


def _results(name: str) -> pd.DataFrame:
    table = recorded(name)
    tasks = table["task"].str.removesuffix(" (own data)")
    table["task"] = tasks.str.replace(r"office31-(\w)\w+-to-(\w)\w+", lambda m: f"{m[1]}→{m[2]}".upper(), regex=True)
    short = r"(pretrain|adapt)_steps=\d+ ?"
    return table.assign(
        settings=table["settings"].str.replace(short, "", regex=True).str.strip().replace("", "defaults")
    )


def across(name: str, score: str, *keys: str) -> str:
    """A score with one column a task, and one row for each value of ``keys``. Six tasks get a mean."""
    rows = []
    for values, group in _results(name).groupby(list(keys)):
        by_seed = group.astype({score: float}).pivot_table(score, "seed", "task")
        if by_seed.shape[1] == 6:
            by_seed["Mean"] = by_seed.mean(axis=1)
        heading = {key.capitalize(): value for key, value in zip(keys, values, strict=True)} | {"Seeds": len(by_seed)}
        rows.append(heading | {task: mean_and_spread(scores, len(by_seed)) for task, scores in by_seed.items()})
    return render(pd.DataFrame(rows).fillna("not run"))


def down(name: str, *scores: str) -> str:
    """Several scores, with one row a task and method."""
    names = SCORES | {
        "target_accuracy_before": "Before",
        "target_accuracy_adabn": "AdaBN",
        "h_score_before": "H-score before",
    }
    rows = [
        {"Task": task, "Method": method, "Seeds": len(group)}
        | {names[score]: mean_and_spread(group[score], len(group)) for score in scores}
        for (task, method), group in _results(name).groupby(["task", "method"])
    ]
    return render(pd.DataFrame(rows))


def pages() -> dict[str, str]:
    """Each page as it should be."""
    every = (reference, settings, options, gallery, across, down, claims, ranges, confidence, field, *MAKERS)
    makers = {maker.__name__: maker for maker in every}

    def refill(block: re.Match[str]) -> str:
        return block[1] + makers[block[2]](*block[3].split()) + block[4]

    names = ["../README.md", *(path.name for path in DOCS.glob("*.md"))]
    return {name: BLOCK.sub(refill, (DOCS / name).read_text(encoding="utf-8")) for name in names}


if __name__ == "__main__":
    for page, text in pages().items():
        (DOCS / page).write_text(text, encoding="utf-8")
