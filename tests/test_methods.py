"""One contract for every method, and each loss against a plainly written one."""

import math

import numpy as np
import pytest
import torch
from helpers import BRIEF, curve, moons, same_weights, shape_arrays
from torch.nn.functional import binary_cross_entropy, cross_entropy

import lab
from lab.config import Config
from lab.errors import ConfigError
from lab.methods import BUILT_IN, find_method
from lab.methods.base import Batch
from lab.methods.dan import squared_mmd
from lab.methods.mcc import class_confusion
from lab.methods.muda_plus import estimate_prior
from lab.methods.sieve import choose_threshold, evidence_of_unknowns
from lab.methods.uan import normalised
from lab.models.model import Model
from lab.models.networks import build_model
from lab.objectives.classification import Classification
from lab.runs import storage


def method_and_batch(name, classes=3, **options):
    torch.manual_seed(0)
    config = Config(network="bottleneck", method=name, dropout_c=0, options=options)
    model = build_model(config, 5, Classification(list(map(str, range(classes)))))
    model.C[-1].reset_parameters()
    method = find_method(name)(model, config, None).eval()
    return method, Batch(20 * torch.randn(8, 5), torch.arange(8) % classes, 20 * torch.randn(8, 5) + 5, progress=0.3)


def assert_same_gradients(loss, plain, weights):
    weights = list(weights)
    ours, theirs = (torch.autograd.grad(value, weights, retain_graph=True) for value in (loss, plain))
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("name", BUILT_IN)
def test_contract(name, monkeypatch, tmp_path):
    """A method learns, names its losses, repeats itself, and resumes from any step to the same weights."""
    request = {"method": name, "device": "cpu", "progress": False, "pretrain_steps": 60, "adapt_steps": 30}
    whole = lab.train("moons", **request)
    assert whole.summary["source_accuracy"] > 0.8 and whole.summary["steps"] == 90
    assert whole.summary["oracle"] == (name == "target-only")
    assert np.isfinite(whole.metrics.filter(like="loss_").iloc[-1]).all()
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


def test_mmd():
    torch.manual_seed(0)
    source, target = torch.randn(5, 3), torch.randn(7, 3) + 1
    both = [*source, *target]
    scale = np.mean([float(((a - b) ** 2).sum()) for a in both for b in both])

    def kernel(left, right):
        distances = [float(((a - b) ** 2).sum()) for a in left for b in right]
        return np.mean([sum(math.exp(-d / (scale * 2**power)) for power in range(-2, 3)) for d in distances])

    plain = kernel(source, source) + kernel(target, target) - 2 * kernel(source, target)
    assert squared_mmd(source, target).item() == pytest.approx(plain, rel=1e-4)
    assert squared_mmd(source, source).item() == pytest.approx(0, abs=1e-5)


def test_class_confusion():
    logits = torch.randn(9, 4, generator=torch.Generator().manual_seed(0)).mul(3).requires_grad_()
    scores = (logits / 2.5).softmax(dim=1)
    weights = 1 + (scores * scores.log()).sum(dim=1).detach().exp()
    confusion = scores.T @ torch.diag(9 * weights / weights.sum()) @ scores
    confusion = confusion / confusion.sum(dim=1, keepdim=True)
    plain = (confusion.sum() - confusion.trace()) / 4
    torch.testing.assert_close(class_confusion(logits, 2.5), plain)
    assert_same_gradients(class_confusion(logits, 2.5), plain, [logits])


def test_dann_descends_in_the_discriminator_and_climbs_in_f():
    method, batch = method_and_batch("dann")
    beliefs = method.discriminator(method.model.F(torch.cat([batch.source, batch.target]))).sigmoid()
    plain, loss = binary_cross_entropy(beliefs, (torch.arange(16) < 8).float()), method.losses(batch)["domain"]
    torch.testing.assert_close(loss, plain)
    assert_same_gradients(loss, plain, method.discriminator.parameters())
    assert_same_gradients(loss, -(2 / (1 + math.exp(-3)) - 1) * plain, method.model.F.parameters())


def test_mcd_takes_the_papers_three_steps():
    (method, batch), (plain, _) = (method_and_batch("mcd", repeats=2) for _ in range(2))
    for each in (method, plain):
        each.rival[-1].weight.data.mul_(-1)
    f, classifiers = plain.model.F, (plain.model.C, plain.rival)

    def errors():
        return sum(cross_entropy(c(f(batch.source)), batch.labels) for c in classifiers)

    def discrepancy():
        first, second = (c(f(batch.target)).softmax(dim=1) for c in classifiers)
        return (first - second).abs().mean()

    steps = [(errors, (0, 1)), (lambda: errors() - discrepancy(), (1,)), (discrepancy, (0,)), (discrepancy, (0,))]
    for loss, turns in steps:
        plain.zero_grad()
        loss().backward()
        for turn in turns:
            plain.optimizers[turn].step()
    method.update(batch)
    torch.testing.assert_close(method.state_dict(), plain.state_dict())


def test_visdas_class_balance_loss():
    method, batch = method_and_batch("muda", class_balance=0.01)
    plain = 0.01 * -method.model(batch.target).softmax(dim=1).mean(dim=0).log().mean()
    torch.testing.assert_close(method.losses(batch)["class_balance"], plain)


@pytest.mark.parametrize("classes", [2, 60])
def test_uan_against_its_formulas(classes):
    method, batch = method_and_batch("uan", classes, hidden=16)
    f, g, adversary, domain_classifier = method.model.F, method.model.C, method.adversary, method.domain_classifier
    z_s, z_t = f(batch.source), f(batch.target)

    def entropy(logits):
        return torch.distributions.Categorical(logits=logits).entropy() / math.log(classes)

    def scaled(weights):
        weights = (weights - weights.min()) / (weights.max() - weights.min())
        return (weights / weights.mean()).detach()

    w_s, w_t = (
        entropy(g(z_s) / 10) - domain_classifier(z_s).sigmoid(),
        domain_classifier(z_t).sigmoid() - entropy(g(z_t)),
    )
    e_d = -(scaled(w_s) * adversary(z_s).sigmoid().log()).mean()
    e_d = e_d - (scaled(w_t) * (1 - adversary(z_t).sigmoid()).log()).mean()
    e_d_prime = -domain_classifier(z_s).sigmoid().log().mean() - (1 - domain_classifier(z_t).sigmoid()).log().mean()
    e_g, losses = cross_entropy(g(z_s), batch.labels), method.losses(batch)
    torch.testing.assert_close(list(losses.values()), [e_g, e_d, e_d_prime], rtol=1e-3, atol=1e-4)

    total = sum(losses.values())
    assert_same_gradients(total, e_g - (2 / (1 + math.exp(-3)) - 1) * e_d, f.parameters())
    assert_same_gradients(total, e_d_prime, domain_classifier.parameters())
    rule = method.rule()
    torch.testing.assert_close(rule.knownness(batch.target, z_t, g(z_t).softmax(dim=1)), w_t)
    assert rule.threshold == -0.5


def test_uans_weights_are_finite_on_identical_inputs():
    assert torch.equal(normalised(torch.full((6,), 0.37)), torch.ones(6))
    method, batch = method_and_batch("uan", hidden=16)
    same = Batch(torch.ones(8, 5), batch.labels, torch.ones(8, 5), progress=0.5)
    assert all(loss.isfinite() for loss in method.train().update(same).values())
    assert all(weight.isfinite().all() for weight in method.parameters())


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
        assert (run.predict(target[0][late])["prediction"] == y[late].astype(str)).mean() > 0.8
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
    assert same_weights(plain, adabn) and same_weights(plain, muda, "before")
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
