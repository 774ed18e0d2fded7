"""Tables of methods × tasks, the paper's tables, and choosing settings without target labels."""

import math
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import BRIEF, flags, sensor_table
from scipy.stats import ttest_rel
from typer.testing import CliRunner

import lab
from lab import cli
from lab.analysis import validation
from lab.errors import ConfigError, DataError
from lab.paper import tables
from lab.paper.cells import render
from lab.paper.comparison import compare


def results(scores, before=0.5, score="target_accuracy", **more):
    """Records from {(method, task): [one score a seed]}."""
    same = {"recipe": "quick", "backbone": "", "labels": "", "settings": "", "revision": "1.1", "network": "mlp"} | more
    return pd.DataFrame(
        same | {"method": method, "task": task, "seed": seed, score: value, f"{score}_before": before}
        for (method, task), values in scores.items()
        for seed, value in enumerate(values)
    )


def invoke(*words):
    return CliRunner().invoke(cli.app, list(map(str, words)), catch_exceptions=False).output


def test_the_baseline_is_the_stronger_of_source_only_and_the_pretrained_model_on_each_task():
    scores = {("source-only", "a"): [0.6, 0.62], ("source-only", "b"): [0.8, 0.82], ("mine", "a"): [0.9, 0.92]}
    table = compare(results(scores, before=0.7)).set_index("Method")
    assert table.loc["no adaptation", ["a", "b", "Mean"]].tolist() == ["70.0 ± 0.0", "81.0 ± 1.4", "75.5 ± 0.7"]
    assert table.loc["mine", ["b", "Mean", "Difference", "p (tasks)"]].tolist() == ["not run", "not run", "21.0", "–"]
    errors = results({("source-only", "a"): [30.0, 32.0], ("mine", "a"): [10.0, 12.0]}, 40, "target_mae")
    assert compare(errors).set_index("Method").loc["mine", ["a", "Difference"]].tolist() == ["11 ± 1.414", "−20"]


def test_the_tests_are_paired_and_corrected_for_their_number():
    random = np.random.default_rng(0)
    base = random.uniform(0.5, 0.8, (4, 3))  # tasks × seeds: far more spread than the gain has
    better, alike = base + random.normal(0.02, 0.006, base.shape), base + random.normal(0, 0.01, base.shape)
    grids = {"source-only": base, "better": better, "alike": alike}
    found = results({(name, f"t{n}"): row for name, grid in grids.items() for n, row in enumerate(grid)}, before=np.nan)
    table = compare(found.query("method != 'source-only'"), against="alike").set_index("Method")
    for column, axis in (("p (seeds)", 0), ("p (tasks)", 1)):
        expected = ttest_rel(better.mean(axis=axis), alike.mean(axis=axis)).pvalue
        assert table.loc["better", column] == ("<0.001" if expected < 0.001 else f"{expected:.3f}")
    table, alone = compare(found).set_index("Method"), ttest_rel(better.mean(axis=1), base.mean(axis=1)).pvalue
    assert float(table.loc["better", "p (tasks)"]) == pytest.approx(3 * alone, abs=6e-4)
    assert 3 * alone < 0.05 < float(table.loc["alike", "p (tasks)"])
    with pytest.raises(ConfigError, match="Did you mean 'better'"):
        compare(found, against="beter")


def test_rows_say_which_settings_and_networks_set_them_apart():
    first = results({("mine", "a"): [0.6]}, settings="lr=1 weight=1")
    second = results({("mine", "a"): [0.7]}, settings="lr=1 weight=2", network="dense")
    table = compare(pd.concat([first, second]))
    assert table["Method"].tolist() == ["no adaptation", "mine · weight=1", "mine · weight=2"]
    assert table["Network"].tolist() == ["mlp", "mlp", "dense"] and set(table["p (seeds)"]) == {"–"}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    names = ["[x]", "*y", r"a_b & 5% #1 $ {~^\}", "<Süd>|"]
    odd = compare(results({(name, name): [0.4, 0.41 + n / 10] for n, name in enumerate(names)}))
    parts = [render(table, "latex") for table in (odd, *map(tables.paper_table, tables.TABLES))]
    text = "\\documentclass{article}\\usepackage{booktabs}\\begin{document}\n" + "\n".join(parts) + "\\end{document}"
    (tmp_path / "tables.tex").write_text(text, encoding="utf-8")
    done = subprocess.run(["pdflatex", "-interaction=batchmode", "tables.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, (tmp_path / "tables.log").read_text(errors="replace")[-1500:]


def test_every_target_is_run_and_gets_a_column_even_if_its_file_has_the_same_name(tmp_path):
    paths = [tmp_path / folder / "data.csv" for folder in ("old", "north", "south")]
    for rows, path in zip((90, 60, 75), paths, strict=True):
        path.parent.mkdir()
        sensor_table(rows < 90, rows).to_csv(path, index=False)
    words = ["--source", paths[0], "--target", paths[1], "--target", paths[2], "--method", "muda", *flags(BRIEF)]
    files = [word for ending in ("csv", "md", "tex") for word in ("--table", tmp_path / f"table.{ending}")]
    said = invoke("sweep", *words, "--workers", 1, *files)
    columns = pd.read_csv(tmp_path / "table.csv").columns[2:4].str.replace("\\", "/")
    assert columns.tolist() == ["old/data.csv to north/data.csv", "old/data.csv to south/data.csv"]
    assert (tmp_path / "table.md").read_text(encoding="utf-8") in said
    invoke("train", *words, "--out", tmp_path / "runs")
    assert [len(pd.read_csv(tmp_path / "runs" / name / "predictions.csv")) for name in ("1-data", "2-data")] == [60, 75]
    with pytest.raises(DataError, match="holds something else"):
        invoke("sweep", *words, "--table", paths[0])


def test_paper_tables_keep_cited_and_measured_apart(monkeypatch):
    shipped = tables.paper_table(2).query("Origin == 'recorded'")
    assert {"no adaptation", "muda", "dann"} <= set(shipped["Method"]) and "not run" not in shipped["Mean"].tolist()
    assert tables.paper_table(3, shipped=False).iloc[-1].tolist() == ["muda", "your runs", "", "0", *["not run"] * 13]
    monkeypatch.setattr(tables, "records", lambda runs: results({("my_method", "usps-to-mnist"): [0.9, 0.92]}))
    table = tables.paper_table(1, shipped=False).set_index("Method")
    assert table.loc["MUDA", ["Origin", "U→M"]].tolist() == ["cited", "96.7 ± 0.4"]
    assert table.loc["my_method"].tolist()[:3] == ["your runs", "quick; mlp", "2"]
    assert table.loc[["no adaptation", "my_method"], "U→M"].tolist() == ["50.0 ± 0.0", "91.0 ± 1.4"]
    assert r"my\_method & your runs" in render(table.reset_index(), "latex")


def test_the_scores_against_their_formulas():
    random = np.random.default_rng(0)
    scores = random.dirichlet([0.5] * 3, 7)
    entropies = []
    for i, own in enumerate(scores):
        cosines = [own @ other / math.hypot(*own) / math.hypot(*other) for j, other in enumerate(scores) if j != i]
        shares = np.exp(np.array(cosines) / 0.05) / np.exp(np.array(cosines) / 0.05).sum()
        entropies.append(-(shares * np.log(shares)).sum())
    assert validation.soft_neighbourhood_density(scores) == pytest.approx(np.mean(entropies))
    assert validation.information(scores) == pytest.approx((scores * np.log(scores / scores.mean(axis=0))).sum() / 7)

    x = random.normal(size=50_000)  # the target is N(1, 1), and a model errs where x > 1: on half of it
    errors, weights = x > 1, np.exp(x - 0.5)
    assert validation.weighted_risk(errors, weights, control=False) == pytest.approx(0.5, abs=0.02)
    assert validation.weighted_risk(errors, weights, control=True) == pytest.approx(0.5, abs=0.02)
    plain, controlled = (
        np.std([validation.weighted_risk(errors[n::250], weights[n::250], control) for n in range(250)])
        for control in (False, True)
    )
    assert controlled < 0.7 * plain


def test_each_score_passes_over_a_setting_that_does_harm_without_target_labels():
    class Muddle(lab.Method):
        name = "muddle"

        class Options(lab.Settings):
            share: float = 0

        def losses(self, batch):
            doubt = -self.model(batch.source).log_softmax(dim=1).mean()
            ruin = self.classification(type(batch)(batch.source, (batch.labels + 1) % 4, batch.target))
            return {"loss": self.classification(batch) if self.options.share < 0.5 else ruin + 3 * doubt}

    random, y = np.random.default_rng(0), np.arange(200) % 4
    source, target = (random.normal(4 * np.eye(4)[y] + shift, 1) for shift in (0, 0.3))
    request = {"share": [1, 0, 0.1], "pretrain_steps": 0, "adapt_steps": 30, "evaluations": 1, "lr": 1e-2}
    task = [{"source": (source, y), "target": target}]
    outcome = lab.sweep(task, [Muddle], workers=1, progress=False, hold_out=True, **request)
    for selector in set(validation.SELECTORS) - {"snd"}:  # SND is known to prefer predictions that are all alike
        (chosen,) = outcome.select(selector)
        assert chosen.config.options["share"] < 0.5, selector
    with pytest.raises(DataError, match="targets have labels"):
        outcome.table()
    with pytest.raises(ConfigError, match="hold_out=True"):
        lab.sweep(task, ["muda"], workers=1, progress=False, **BRIEF).select("iwv")


def test_the_command_selects_for_each_method():
    words = ["sweep", "moons", "--methods", "muda,adabn", "--set", "weight=0.5,2", "--workers", 1, *flags(BRIEF)]
    with pytest.raises(ConfigError, match="Did you mean 'ensv'"):
        invoke(*words, "--select", "ens")
    assert not lab.list_runs()
    said = invoke(*words, "--select", "snd")
    assert said.count("snd chose for moons") == 2 and said.count("\n| muda") == 1
