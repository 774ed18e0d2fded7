"""Each published method's loss against a plainly written one, and proof that it helps."""

import itertools
import math

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy, cross_entropy

import lab
from lab.config import Config, Preprocessing
from lab.data.loaders import Loader, RawBatch, TrainingData
from lab.methods import BASELINES, find_method
from lab.methods.base import Batch
from lab.methods.mcc import class_confusion
from lab.methods.uan import normalised
from lab.models.networks import build_model
from lab.objectives.classification import Classification
from lab.training.fit import _rate
from lab.training.resolve import resolve
from lab.training.setup import Pipeline, make_loaders, problem_for

RAMP = 2 / (1 + math.exp(-3)) - 1  # at the batch's progress of 0.3
DOMAINS = np.array([0, 0, 2, 2, 2, 0, 2, 0])  # of the batch's source samples: none is from source 1


def method_and_batch(name, classes=3, **options):
    torch.manual_seed(0)
    config = Config(network="bottleneck", method=name, dropout_c=0, options=options)
    model = build_model(config, 5, Classification(list(map(str, range(classes)))))
    model.C[-1].reset_parameters()
    source, target, shape = 20 * torch.randn(8, 5), 20 * torch.randn(8, 5) + 5, Preprocessing(features=5)
    data = TrainingData(*(Loader(x.numpy(), shape, x.device) for x in (source, target)), source_domains=DOMAINS)
    drawn = RawBatch(source, torch.arange(8), shape)
    return find_method(name)(model, config, data).eval(), Batch(
        source, drawn.indices % classes, target, 0.3, None, drawn
    )


def assert_same_gradients(loss, plain, weights):
    weights = list(weights)
    ours, theirs = (torch.autograd.grad(value, weights, retain_graph=True) for value in (loss, plain))
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-5)


def assert_same_loss(loss, plain, weights):
    torch.testing.assert_close(loss, plain, rtol=1e-3, atol=1e-5)
    assert_same_gradients(loss, plain, weights)


def layers(method, batch):
    """Features and logits, each of the source and then of the target."""
    features = method.model.F(torch.cat([batch.source, batch.target]))
    return features, method.model.C(features)


def gaussians(vectors):
    scale = np.mean([float(((a - b).detach() ** 2).sum()) for a in vectors for b in vectors])
    return lambda i, j: sum((-((vectors[i] - vectors[j]) ** 2).sum() / (scale * 2**n)).exp() for n in range(-2, 3))


def plain_mmd(kernel):
    source, target = range(8), range(8, 16)
    pairs = itertools.permutations(source, 2), itertools.permutations(target, 2), itertools.product(source, target)
    within_source, within_target, across = (torch.stack([kernel(i, j) for i, j in each]).mean() for each in pairs)
    return within_source + within_target - 2 * across


def test_dan():
    method, batch = method_and_batch("dan")
    plain = RAMP * sum(plain_mmd(gaussians(layer)) for layer in layers(method, batch))
    assert_same_loss(method.losses(batch)["discrepancy"], plain, method.model.F.parameters())


def test_jan():
    method, batch = method_and_batch("jan")
    features, logits = layers(method, batch)
    on_features, scores = gaussians(features), logits.softmax(dim=1)
    plain = plain_mmd(lambda i, j: on_features(i, j) * (-((scores[i] - scores[j]) ** 2).sum() / (2 * 0.92**2)).exp())
    assert_same_loss(method.losses(batch)["discrepancy"], RAMP * plain, method.parameters())


def test_coral():
    method, batch = method_and_batch("coral", weight=1e4)
    source, target = (torch.cov(logits.T) for logits in layers(method, batch)[1].chunk(2))
    plain = 1e4 * ((source - target) ** 2).sum() / (4 * 3**2)
    assert_same_loss(method.losses(batch)["coral"], plain, method.model.F.parameters())


def test_safn_pushes_every_norm_outwards():
    method, batch = method_and_batch("safn", step=0.5)
    norms = layers(method, batch)[0].norm(dim=1)
    loss = method.losses(batch)["norm"]
    assert loss.item() == pytest.approx(0.05 * 2 * 0.5**2, rel=1e-4)
    assert_same_gradients(loss, -0.05 * 2 * 0.5 * norms.sum() / 8, method.model.F.parameters())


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
    assert_same_gradients(loss, -RAMP * plain, method.model.F.parameters())


@pytest.mark.parametrize("classes", [3, 31])
def test_cdan(classes):
    method, batch = method_and_batch("cdan", classes)
    features, logits = layers(method, batch)
    scores = logits.softmax(dim=1).detach()
    joint = torch.stack([torch.outer(g, f) for f, g in zip(features, scores, strict=True)])
    if classes == 31:  # each output is the inner product of the outer product with a random matrix of rank 1
        joint = torch.einsum("bkw,kd,wd->bd", joint, method.r_g, method.r_f) / 1024**0.5
    weights = (1 + (scores * scores.log()).sum(dim=1).exp()).view(2, 8)
    weights = (weights / weights.mean(dim=1, keepdim=True)).flatten()
    beliefs = method.discriminator(joint.flatten(1)).sigmoid()
    plain = binary_cross_entropy(beliefs, (torch.arange(16) < 8).float(), weights)
    assert_same_loss(loss := method.losses(batch)["domain"], plain, method.discriminator.parameters())
    assert_same_gradients(loss, -RAMP * plain, method.model.F.parameters())


def test_adda_moves_only_the_targets_encoder_and_the_discriminator():
    (method, batch), (plain, _) = (method_and_batch("adda", hidden=8, encoder_rate=0.5) for _ in range(2))
    source, d, f = plain.model.F(batch.source).detach(), plain.discriminator, plain.model.F
    losses = (
        lambda: -(d(source).sigmoid().log().mean() + (1 - d(f(batch.target)).sigmoid()).log().mean()) / 2,
        lambda: -d(f(batch.target)).sigmoid().log().mean(),
    )
    plain.optimizers[1].param_groups[0]["lr"] /= 2
    for loss, optimizer in zip(losses, plain.optimizers, strict=True):
        plain.zero_grad()
        loss().backward()
        optimizer.step()
    method.update(batch)
    torch.testing.assert_close(method.state_dict(), plain.state_dict())
    assert torch.equal(method.source_encoder(batch.source), source) and not torch.equal(f(batch.source), source)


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


def test_swd_is_the_cheapest_matching_along_each_line():
    method = method_and_batch("swd", slices=6)[0]
    first, second = torch.randn(2, 4, 3).softmax(dim=2).requires_grad_()
    torch.manual_seed(1)
    loss = method.distance(first, second)
    torch.manual_seed(1)
    costs = [
        min(
            ((first - second[list(order)]) @ line / line.norm()).square().sum()
            for order in itertools.permutations(range(4))
        )
        for line in torch.randn(6, 3)
    ]
    assert_same_loss(loss, sum(costs) / (6 * 4), [first])


def test_m3sda():
    method, batch = method_and_batch("m3sda", moment_weight=0.5)
    torch.nn.init.normal_(method.offsets, std=0.1)
    source, target = layers(method, batch)[0].chunk(2)
    pairs = list(itertools.combinations([source[DOMAINS == 0], source[DOMAINS == 2], target], 2))
    distances = [((a**k).mean(dim=0) - (b**k).mean(dim=0)).norm() for a, b in pairs for k in (1, 2)]
    losses = method.losses(batch)
    assert_same_loss(losses["moments"], 0.5 * sum(distances) / 6, method.model.F.parameters())

    def logits(x, side, domain):
        offsets = method.offsets[side]
        return (method.model.C, method.rival)[side](x) + x @ (offsets[domain] - offsets.mean(dim=0))

    errors = [cross_entropy(logits(source[n], side, DOMAINS[n]), batch.labels[n]) for n in range(8) for side in (0, 1)]
    assert_same_loss(losses["classification"], sum(errors) / 8, method.parameters())
    gaps = [(logits(target, 0, n).softmax(dim=1) - logits(target, 1, n).softmax(dim=1)).abs().mean() for n in range(3)]
    torch.testing.assert_close(method.discrepancy(target), sum(gaps) / 3)
    torch.testing.assert_close(method.both_logits(target)[0].mean(dim=0), method.model.C(target))


def test_each_source_sample_keeps_its_domain_through_a_cut_of_the_classes():
    sources = [(np.full((rows, 3), value, np.float32), np.arange(rows) % 3) for value, rows in ((1, 9), (2, 6))]
    config = resolve(source=sources, target=sources[0], method="m3sda", labels="2/0/0", hold_out=True)
    problem = problem_for(config)
    data = make_loaders(problem, Pipeline.choose(config, problem, torch.device("cpu")))[0]
    assert set(data.source_domains) == {0, 1} and np.array_equal(data.source_domains + 1, problem.source.train.x[:, 0])


def test_ovanet():
    method, batch = method_and_batch("ovanet")
    features, logits = layers(method, batch)
    vectors = method.one_vs_all / method.one_vs_all.norm(dim=2, keepdim=True)
    beliefs = torch.einsum("bw,skw->bks", features, vectors).softmax(dim=2)  # of "in" and of "out"
    errors = [
        -beliefs[n, y, 0].log() + max(-beliefs[n, k, 1].log() for k in range(3) if k != y)
        for n, y in enumerate(batch.labels)
    ]
    losses, weights = method.losses(batch), [*method.model.F.parameters(), method.one_vs_all]
    assert_same_loss(losses["one_vs_all"], sum(errors) / 16, weights)
    assert_same_loss(losses["open_entropy"], 0.1 * -(beliefs * beliefs.log())[8:].sum(dim=2).mean(), weights)
    rule = method.rule()
    torch.testing.assert_close(rule.knownness(None, features, logits), beliefs[range(16), logits.argmax(dim=1), 0])
    assert rule.threshold == 0.5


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
    assert_same_gradients(total, e_g - RAMP * e_d, f.parameters())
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


def test_uans_paper_recipe_ramps_and_decays_over_its_first_10000_steps():
    config = resolve("office31-amazon-to-webcam", method="uan", recipe="paper", labels="10/10/11", adapt_steps=20_000)
    method = method_and_batch("uan", **config.options | {"hidden": 4})[0]
    method.config = config
    assert method.reversal(3000 / 20_000) == pytest.approx(RAMP)
    assert [_rate(config.schedule, step, 20_000) for step in (3000, 10_000, 19_000)] == [4**-0.75, 11**-0.75, 11**-0.75]


def test_each_term_of_uans_weights_can_be_left_out():
    losses, known = {}, {}
    for terms in ("both", "similarity", "entropy", "none"):
        method, batch = method_and_batch("uan", hidden=16, terms=terms)
        losses[terms] = method.losses(batch)["domain"].item()
        features, logits = layers(method, batch)
        known[terms] = method.rule().knownness(None, features, logits.softmax(dim=1))
    torch.testing.assert_close(known["similarity"] + known["entropy"], known["both"])
    beliefs = method.adversary(layers(method, batch)[0]).sigmoid()
    assert losses["none"] == pytest.approx(2 * binary_cross_entropy(beliefs, (torch.arange(16) < 8).float()).item())
    assert len(set(losses.values())) == 4


def accuracies_when_a_shortcut_fails(method):
    """Four columns give the class in both domains. Eight more repeat it in the source, and are noise in the target."""
    random, y = np.random.default_rng(0), np.arange(400) % 4
    source, target = random.normal(4 * np.tile(np.eye(4)[y], 3), 0.7, (2, 400, 12))
    target[:, 4:] = random.normal(1, 2, (400, 8))
    settings = {"pretrain_steps": 20, "adapt_steps": 80, "batch_size": 32, "lr": 3e-3, "evaluations": 1}
    summary = lab.train(source=(source, y), target=(target, y), method=method, progress=False, **settings).summary
    return [summary[f"target_accuracy{stage}"] for stage in ("_before", "_adabn", "")]


def test_longer_training_and_target_statistics_do_not_get_past_the_shortcut():
    assert max(accuracies_when_a_shortcut_fails("adabn")) < 0.75


@pytest.mark.parametrize("method", BASELINES)
def test_a_baseline_gets_past_the_shortcut(method):
    assert accuracies_when_a_shortcut_fails(method)[-1] > 0.8


def test_ovanet_finds_new_classes_that_entropy_misses_on_a_shifted_target():
    random, y = np.random.default_rng(0), np.arange(9).repeat(40)
    centres, shift = random.normal(0, 1, (9, 32)), random.normal(0, 0.7, 32)
    source, target = ((centres[y] + random.normal(0, 0.6, (360, 32)) + offset, y) for offset in (0, shift))
    request = {"source": source, "target": target, "labels": "4/2/3", "evaluations": 1, "progress": False}
    plain, ovanet = (lab.train(method=name, **request).summary["h_score"] for name in ("source-only", "ovanet"))
    assert ovanet > max(0.7, plain + 0.15)
