"""The public names, and their docstrings as Markdown. ``generate.py`` puts that into reference.md."""

import inspect
import re
from typing import Any

import lab
from lab.jobs.sweeps import Outcome

METHODS = {
    "Run": ("predict", "ask", "teach", "label", "model"),
    "AdaptiveClassifier": ("fit", "predict", "predict_proba"),
}
HOOKED = (lab.Method, lab.Callback)  # classes to subclass, whose hooks are listed in a table
ANALYSES = ("outputs", "curves", "diagnostics", "embeddings", "gradcam", "universal", "spot", "summary")
ANALYSES += ("drift", "trust")
VIEWS = (
    *("learning_curve", "compare_curves", "disagreement", "boundaries", "embedding", "gradcam", "confusion"),
    *("class_accuracy", "calibration", "most_uncertain", "changes", "overview", "drift", "class_shares"),
    *("sample_groups", "threshold_curve", "rejected"),
)


def public() -> dict[str, Any]:
    """Each public function, class and method, by its full name."""
    found = {}
    for name in lab.__all__:
        if not inspect.ismodule(thing := getattr(lab, name)):
            found[f"lab.{name}"] = thing
            found |= {f"lab.{name}.{method}": getattr(thing, method) for method in METHODS.get(name, ())}
    found |= {f"Outcome.{name}": getattr(Outcome, name) for name in ("table", "select")}  # what lab.sweep returns
    found |= {f"lab.figures.{name}": getattr(lab.figures, name) for name in VIEWS}
    for module in (getattr(lab.analysis, name) for name in ANALYSES):
        found |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    return found


def _call(name: str, thing: Any) -> str:
    """The signature, without its types, which the docstring gives."""
    if inspect.isclass(thing) and "Parameters\n" not in thing.__doc__:
        return ""
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(thing).parameters.values()]
    return f"`{name}{inspect.Signature([p for p in parameters if p.name != 'self'])}`\n\n"


def _section(title: str, text: str) -> str:
    if title == "Examples":
        return f"```pycon\n{text}\n```"
    entries = (re.match(r"(.*?)(?: : (.*))?\n(?s:(.*))", entry) for entry in re.split(r"\n(?=\S)", text))
    lines = (f"- `{e[1]}`{f' ({e[2]})' * bool(e[2])}: {' '.join(e[3].split())}" for e in entries if e)
    return f"**{title}**\n\n" + "\n".join(lines)


def _hooks(kind: type) -> str:
    methods = ((name, value) for name, value in vars(kind).items() if name[0] != "_" and callable(value))
    rows = (f"| `{name}` | {inspect.getdoc(value).splitlines()[0]} |" for name, value in methods)  # type: ignore[union-attr]
    return "| Member | What it is |\n|---|---|\n" + "\n".join(rows)


def reference() -> str:
    """One section for each public name."""
    parts = []
    for name, thing in public().items():
        summary, *sections = re.split(r"\n\n(\w+)\n-+\n", inspect.getdoc(thing) or "")
        parts += [f"## {name}\n\n{_call(name, thing)}{summary}", *map(_section, sections[::2], sections[1::2])]
        parts += [_hooks(thing)] if thing in HOOKED else []
    return re.sub(r"(?<!`)``(?!`)", "`", "\n" + "\n\n".join(parts) + "\n")
