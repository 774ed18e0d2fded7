"""One contract for every method, and each loss against a plainly written one."""

import numpy as np
import pytest
import torch
from helpers import BRIEF, curve, moons, same_weights, shape_arrays

import lab
from lab.errors import ConfigError
from lab.methods import BUILT_IN
from lab.methods.muda_plus import estimate_prior
from lab.methods.sieve import choose_threshold, evidence_of_unknowns
from lab.models.model import Model
from lab.runs import storage


@pytest.mark.parametrize("name", BUILT_IN)
def test_contract(name, monkeypatch, tmp_path):
    """A method learns, names its losses, repeats itself, and resumes from any step to the same weights."""
    request = {"method": name, "device": "cpu", "progress": False, "pretrain_steps": 60, "adapt_steps": 30}
    request |= {"evaluations": 3}
    whole = lab.train("moons", **request)
    assert whole.summary["source_accuracy"] > 0.8 and whole.summary["steps"] == 90
    assert whole.summary["oracle"] == (name == "target-only")
    losses = [value for key, value in whole.rows()[-1].items() if key.startswith("loss_")]
    assert losses and np.isfinite(losses).all()
    assert set(whole.predict([[0.0, 1.0]])["prediction"]) <= {"0", "1", "unknown"}

    save = storage.write_checkpoint

    def save_and_break(run, position):
        if position.step in (25, 73):
            save(run, position)
        if position.step in (45, 81) and position.step not in broken:
            broken.append(position.step)
            raise KeyboardInterrupt

    broken = []
    monkeypatch.setattr(storage, "write_checkpoint", save_and_break)
    with pytest.raises(KeyboardInterrupt):
        lab.train("moons", **request, checkpoint_seconds=0, out=tmp_path / "run")
    with pytest.raises(KeyboardInterrupt):
        lab.resume(tmp_path / "run", progress=False)
    resumed = lab.resume(tmp_path / "run", progress=False)
    assert same_weights(whole, resumed) and curve(whole) == curve(resumed)


@pytest.mark.parametrize("unknown", [0, 300, 700])
def test_sieves_threshold_follows_the_share_of_unknowns(unknown):
    torch.manual_seed(0)
    knownness = torch.cat([torch.normal(0.25, 0.06, (unknown,)), torch.normal(0.7, 0.07, (1000 - unknown,))])
    decoys = torch.normal(0.22, 0.06, (1000,))
    threshold = choose_threshold(knownness, decoys, evidence_of_unknowns(knownness, decoys, learned=False))
    assert (knownness < threshold).sum().item() == pytest.approx(unknown, abs=5)


@pytest.mark.parametrize(("classes", "labels"), [(4, "2/0/2"), (80, "40/20/20"), (6, "4/2/0")])
def test_sieve_on_two_classes_as_on_sixty(classes, labels):
    random = np.random.default_rng(0)
    centres, y = random.normal(0, 1, (classes, 64)), np.arange(classes).repeat(15)
    source, target = ((centres[y] + random.normal(shift, 0.5, (len(y), 64)), y) for shift in (0, 0.2))
    run = lab.train(source=source, target=target, labels=labels, pretrain_steps=200, adapt_steps=150, progress=False)
    shared, source_private, target_private = map(int, labels.split("/"))
    assert run.config.method == "sieve" and len(run.classes) == shared + source_private
    assert run.summary["commonness"] == pytest.approx(shared / classes)
    assert run.summary["h_score"] > 0.9
    if source_private:  # a class that the target lacked is still recognised, should it turn up
        late = (y >= shared) & (y < shared + source_private)
        assert (run.predict(target[0][late])["prediction"] == y[late]).mean() > 0.8
    assert (
        "unknown"
        in set(
            run.predict(target[0][y >= shared + source_private] if target_private else target[0][y < shared])[
                "prediction"
            ]
        )
    ) == bool(target_private)


def test_methods_are_never_told_the_split(shapes):
    class Spy(lab.Method):
        name = "spy"

        def losses(self, batch):
            seen.append((self.config.labels, self.data.target.labels))
            return {"classification": self.classification(batch)}

    seen = []
    lab.train(**shapes, method=Spy, labels="2/1/1", progress=False, **BRIEF)
    assert set(seen) == {(None, None)}


def test_a_skewed_prior_is_believed_only_if_the_model_is_sure_and_target_statistics_agree():
    uniform, (two, four) = torch.full((4,), 0.25), (torch.eye(4)[torch.arange(100) % n] for n in (2, 4))
    weakened = torch.cat([two[:48], four[:52]])
    torch.testing.assert_close(estimate_prior(0.999 * two, weakened, uniform), torch.tensor([0.5, 0.5, 0, 0]))
    torch.testing.assert_close(estimate_prior(0.2 * two + 0.2, two, uniform), uniform)
    torch.testing.assert_close(estimate_prior(0.999 * two, four, uniform), uniform)
    torch.testing.assert_close(estimate_prior(0.999 * two, two.flip(1), uniform), uniform)


@pytest.mark.parametrize(("prior", "shared"), [([0.25] * 4, False), ([0.5, 0.5, 0.0, 0.0], True)])
def test_only_a_skewed_target_is_guessed_beside_the_source(prior, shared, monkeypatch):
    sizes, forward = set(), Model.forward

    def watched(model, x, dropout=False):
        if model.training and not torch.is_grad_enabled():
            sizes.add(len(x))
        return forward(model, x, dropout)

    monkeypatch.setattr(Model, "forward", watched)
    monkeypatch.setattr("lab.methods.muda_plus.estimate_prior", lambda *scores: torch.tensor(prior))
    lab.train(source=shape_arrays(), target=shape_arrays(shifted=True), method="muda-plus", progress=False, **BRIEF)
    assert sizes == {BRIEF["batch_size"] * (1 + shared)}


def test_a_method_cannot_take_a_built_in_name():
    with pytest.raises(ConfigError, match="built-in"):
        type("Mine", (lab.Method,), {"name": "muda"})


def test_controls_share_their_weights_and_differ_in_statistics():
    plain, adabn, muda = (moons(method=name, **BRIEF) for name in ("source-only", "adabn", "muda"))
    assert same_weights(plain, adabn, but="extras.") and same_weights(plain, muda, "before")
    assert plain.summary["steps"] == muda.summary["steps"]


def test_target_statistics_undo_a_shift_that_source_only_cannot():
    random, y = np.random.default_rng(0), np.arange(300) % 3
    source, target = ((random.normal(4 * np.eye(3)[y] + shift, 1), y) for shift in (0, [8, 0, 0]))
    request = {"source": source, "target": target, "progress": False, "pretrain_steps": 30, "adapt_steps": 10}
    plain, adabn = (lab.train(method=name, **request).summary["target_accuracy"] for name in ("source-only", "adabn"))
    assert plain < 0.7 and adabn > 0.9


def test_muda_solves_the_moons_and_target_statistics_alone_do_not():
    summaries = [moons(seed=seed).summary for seed in range(3)]  # rounding can make any one seed miss
    before, adabn, after = (
        sorted(summary[f"target_accuracy{stage}"] for summary in summaries)[1] for stage in ("_before", "_adabn", "")
    )
    assert max(before, adabn) < after and after > 0.99
