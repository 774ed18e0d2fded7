"""What the core offers to those who build on it: callbacks, phases, revisions, datasets and methods in files."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import BRIEF, ROOT, flags, moons, same_weights, shape_arrays, write_shapes
from torch.utils.data import Subset, TensorDataset

import lab
from lab.analysis.summary import comparison
from lab.data.loading import load_problem
from lab.errors import ConfigError, DataWarning
from lab.methods.muda import Muda
from lab.paper import tables
from lab.training import recipes
from lab.training.resolve import resolve

METHOD_FILE = """
import lab
from beside import SCALE

class Mine(lab.Method):
    name = "from-a-file"

    class Options(lab.Settings):
        weight: float = 1.0

    def losses(self, batch):
        return {"mine": SCALE * self.options.weight * self.classification(batch)}

if __name__ == "__main__":
    raise SystemExit("This part is not for the lab.")
"""


def test_callbacks_hear_every_event_in_order_and_change_nothing():
    class Listener(lab.Callback):
        def on_phase_start(self, state):
            heard.append(f"start {state.phase.name}")

        def on_step(self, state):
            heard.append(state.step)

        def on_evaluation(self, state, row):
            rows.append(row)

        def on_phase_end(self, state):
            heard.append(f"end {state.phase.name}")

    heard, rows = [], []
    run = moons(pretrain_steps=2, adapt_steps=3, callbacks=[Listener()])
    assert heard == ["start pretrain", 1, 2, "end pretrain", "start adapt", 3, 4, 5, "end adapt"]
    assert rows == run.rows() and same_weights(run, moons(pretrain_steps=2, adapt_steps=3))


def test_tensorboard_gets_the_learning_curve(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    curve = moons(**BRIEF, callbacks=[lab.TensorBoard(tmp_path / "logs")]).metrics.query("phase != 'adabn'")
    events = EventAccumulator(str(tmp_path / "logs")).Reload()
    assert [event.step for event in events.Scalars("target_accuracy")] == curve["step"].tolist()
    assert [event.value for event in events.Scalars("loss/uncertainty")] == pytest.approx(
        curve["loss_uncertainty"].dropna().tolist()
    )


def test_a_method_can_skip_pretraining_need_no_source_and_have_three_phases(tmp_path):
    class Sharpen(lab.Method):
        uses_source = False

        def losses(self, batch):
            sizes.add((len(batch.source), len(batch.labels), len(batch.target)))
            return {"sharpness": -self.model(batch.target).softmax(dim=1).amax(dim=1).mean()}

    class Staged(Muda):
        name = "staged"

        @classmethod
        def phases(cls, config):
            return [lab.Phase("together", cls, 8), lab.Phase("alone", Sharpen, 4, lr=1e-3)]

    class Break(lab.Callback):
        def on_step(self, state):
            if state.step == 10:
                raise KeyboardInterrupt

    sizes = set()
    run = moons(method=Staged, batch_size=16, evaluations=1)
    assert run.metrics[["phase", "step"]].values.tolist() == [
        ["pretrain", 0],
        ["adabn", 0],
        ["together", 8],
        ["alone", 12],
    ]
    assert sizes == {(0, 0, 16)} and run.config.pretrain_steps == 0
    with pytest.raises(KeyboardInterrupt):
        moons(method=Staged, batch_size=16, checkpoint_seconds=0, callbacks=[Break()], out=tmp_path / "run")
    assert same_weights(lab.resume(tmp_path / "run", progress=False), run)


def test_a_method_changes_its_recipe_and_a_user_outranks_it():
    class Slow(Muda):
        name = "slow"
        recipes = {"points": lab.RecipeChange({"lr": 1e-4}, {"passes": 3}, lambda source, target: (source, 2))}

    config = moons(method=Slow, passes=4).config
    assert (config.lr, config.options["passes"], config.pretrain_steps, config.changed) == (1e-4, 4, 3, ("passes",))
    usual, slow = lab.sweep("moons", ["source-only", Slow], lr=1e-2, adapt_steps=2, workers=1, progress=False).runs
    assert (usual.summary["steps"], slow.summary["steps"]) == (102, 5)  # their pre-training is not shared


def test_a_revised_method_or_recipe_is_run_again_and_kept_apart(monkeypatch):
    def reused():
        return lab.sweep("moons", ["muda"], progress=False, **BRIEF).reused

    assert (reused(), reused()) == (0, 1)
    monkeypatch.setattr(Muda, "revision", 91)
    assert (reused(), reused()) == (0, 1)
    monkeypatch.setitem(recipes.QUICK, "points", recipes.replace(recipes.QUICK["points"], revision=92))
    assert reused() == 0
    assert comparison(lab.list_runs())["condition"].tolist()[0] == "muda · revision 91.92"
    results = tables.records(lab.list_runs()).assign(task="usps-to-mnist")
    monkeypatch.setattr(tables, "records", lambda runs: results)
    assert len(tables.paper_table(1, shipped=False).query("Method == 'muda'")) == 3


def test_an_unfinished_run_of_a_revised_method_starts_again(tmp_path):
    path = shutil.copytree(ROOT / "tests" / "stored" / "format-1" / "stopped-uan", tmp_path / "run")
    with pytest.warns(DataWarning, match="uan has been revised"):
        run = lab.resume(path, progress=False)
    assert run.summary["steps"] == 300 and run.config.revision != "1.1" and run.metrics["step"].is_monotonic_increasing


def test_a_method_in_a_file_works_from_the_command(tmp_path):
    (tmp_path / "my_file.py").write_text(METHOD_FILE)
    (tmp_path / "beside.py").write_text("SCALE = 2")
    words = ["sweep", "moons", "--method", "my_file.py:Mine", "--set", "weight=1,2", "--workers", "2", *flags(BRIEF)]
    done = subprocess.run([sys.executable, "-m", "lab", *words], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    runs = lab.list_runs()
    assert sorted(run.config.options["weight"] for run in runs) == [1, 2] and "loss_mine" in runs[0].metrics
    assert len(runs[0].predict([[0.0, 0.0]])) == 1
    (runs[0].path / "summary.json").unlink()
    with pytest.raises(ConfigError, match="stores no code"):
        lab.resume(runs[0].path)
    for method, message in (
        ("my_file.py:Yours", "It has: Mine"),
        ("my_file.py", ":MyMethod"),
        ("no.py:A", "not exist"),
    ):
        with pytest.raises(ConfigError, match=message):
            resolve("moons", method=str(tmp_path / method))


def test_a_stored_run_cannot_make_the_lab_run_a_file(tmp_path):
    (tmp_path / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    path = lab.Run.create(resolve("moons")).path
    record = json.loads((path / "run.json").read_text())
    record["config"]["method"] = f"{tmp_path / 'code.py'}:A"
    (path / "run.json").write_text(json.dumps(record))
    with pytest.raises(ConfigError, match="Unknown method"):
        lab.resume(path, progress=False)
    assert not (tmp_path / "ran").exists()


def test_a_dataset_trains_and_predicts_as_its_arrays_do():
    (x, y), target = shape_arrays(), shape_arrays(shifted=True)[0]
    tensors = [torch.from_numpy(images / 255).permute(0, 3, 1, 2) for images in (x, target)]
    request = {"method": "muda", "progress": False, **BRIEF}
    run = lab.train(source=TensorDataset(tensors[0], torch.from_numpy(y)), target=TensorDataset(tensors[1]), **request)
    assert same_weights(run, lab.train(source=(x, y), target=target, **request))
    pd.testing.assert_frame_equal(run.predict(TensorDataset(tensors[1])), run.predict(target), check_dtype=False)


def test_an_image_folder_keeps_its_class_names_and_loses_its_normalisation(tmp_path):
    from torchvision import datasets, transforms

    write_shapes(tmp_path / "a", count=2, classes=("ant", "bee", "cat"))
    write_shapes(tmp_path / "b", count=2, classes=("cat",))
    write_shapes(tmp_path / "b", count=2, side=30, classes=("bee",))
    normalised = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.2])])
    source, target = (
        datasets.ImageFolder(tmp_path / "a", normalised),
        Subset(datasets.ImageFolder(tmp_path / "b"), [3, 0]),
    )
    problem = load_problem(resolve(source=source, target=target))
    assert [problem.source.classes[label] for label in problem.target.train.y] == ["cat", "bee"]
    assert np.array_equal(problem.source.train.x, [image for image, _ in datasets.ImageFolder(tmp_path / "a")])
