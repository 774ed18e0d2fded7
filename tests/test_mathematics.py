"""MUDA's mathematics, against plainly written versions."""

import itertools

import numpy as np
import pytest
import torch
from helpers import BRIEF, same_weights, shape_arrays
from torch import nn

import lab
from lab.config import Config
from lab.methods import BUILT_IN
from lab.methods.base import Batch
from lab.methods.muda import Muda
from lab.metrics import disagreement, universal_scores
from lab.models.cpu_dropout import masked_convolution
from lab.models.dropout import Dropout, Masks
from lab.models.model import uncertainty
from lab.models.networks import build_model
from lab.objectives.classification import Classification

NETWORKS = {"mlp": (2,), "conv28": (1, 28, 28), "conv-deep": (3, 32, 32), "dense": (9,)}


def muda_on(network, passes=5, dropout=0.3):
    torch.manual_seed(0)
    config = Config(network=network, dropout_f=dropout, dropout_c=dropout, options={"passes": passes})
    model = build_model(config, NETWORKS[network][0], Classification("abcd"))
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            layer.reset_parameters()  # larger weights than a fresh model's, so that the passes differ clearly
    source, target = torch.randn(2, 6, *NETWORKS[network])
    return Muda(model, config, None), Batch(source, torch.arange(6) % 4, target)


@pytest.mark.parametrize(("network", "passes"), [*((network, 5) for network in NETWORKS), ("conv28", 10)])
def test_the_stacked_loss_and_its_gradients_equal_a_plain_loop(network, passes, monkeypatch):
    method, batch = muda_on(network, passes)
    model, masks, draw = method.model.eval(), [], Masks.sample  # normalisation is frozen
    monkeypatch.setattr(Masks, "sample", lambda *arguments: masks.append(draw(*arguments)) or masks[-1])
    stacked = method.losses(batch)["uncertainty"]

    outputs = []
    for m in range(passes):
        x, remaining = batch.target, iter(masks)
        for layer in (*model.F, *model.C):
            if isinstance(layer, Dropout):
                mask = next(remaining)[m]
                x = x * (mask[:, :, None, None] if x.ndim == 4 else mask)
            else:
                x = layer(x)
        outputs.append(x.softmax(dim=1))
    mean = sum(outputs) / passes
    variance = sum((output - mean) ** 2 for output in outputs) / passes  # eq. 13
    plain = variance.sum(dim=1).sqrt().mean()  # eq. 15

    assert plain > 1e-3
    torch.testing.assert_close(stacked, plain)
    weights = list(model.F.parameters())
    torch.testing.assert_close(torch.autograd.grad(stacked, weights), torch.autograd.grad(plain, weights))


def test_the_layers_before_the_first_dropout_run_once():
    method, batch = muda_on("conv28")
    seen = []
    for layer in method.model.F:
        if isinstance(layer, nn.Conv2d):
            layer.register_forward_hook(lambda _, inputs, output: seen.append(len(output)))
    method.model.sample(batch.target, 7)
    assert seen == [6, 42]


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize(
    "options", [{}, {"stride": 2, "padding": 1}, {"padding": "same", "dilation": 2, "bias": False}]
)
def test_shared_terms_equal_a_convolution_of_each_pass(options, seed, monkeypatch):
    monkeypatch.setattr("lab.models.cpu_dropout.TERMS", 3000)  # several chunks
    conv, x = nn.Conv2d(3, 4, 5, **options), torch.randn(5, 3, 9, 11)
    torch.manual_seed(0)
    shared = masked_convolution(x, Masks(10, seed).sample(0.3, x, len(x)), conv)
    torch.manual_seed(0)
    torch.testing.assert_close(shared, conv(Masks(10, seed)(0.3, x)))


@pytest.mark.parametrize("seed", range(5))
def test_equation_21(seed):
    scores = torch.randn(9, 20, 4, generator=torch.Generator().manual_seed(seed), dtype=torch.float64).softmax(dim=2)
    pairs = torch.stack([((h - other) ** 2).sum(dim=1).mean() for h, other in itertools.product(scores, repeat=2)])
    torch.testing.assert_close(2 * pairs.mean(), 4 * uncertainty(scores).square().mean())


@pytest.mark.parametrize("network", NETWORKS)
def test_the_uncertainty_loss_reaches_f_and_not_c(network):
    method, batch = muda_on(network)
    losses = method.losses(batch)
    losses["uncertainty"].backward()
    assert all(weight.grad is None for weight in method.model.C.parameters())
    assert all(weight.grad.abs().sum() > 0 for weight in method.model.F.parameters())
    losses["classification"].backward()
    assert all(weight.grad is not None for weight in method.model.C.parameters())


def test_gradients_are_finite_at_zero_variance():
    scores = torch.full((4, 3, 2), 0.5, requires_grad=True)
    uncertainty(scores).mean().backward()
    assert torch.equal(scores.grad, torch.zeros_like(scores))
    method, batch = muda_on("mlp", dropout=0.0)
    assert method.update(batch)["uncertainty"] < 1e-6
    assert all(weight.isfinite().all() for weight in method.parameters())


@pytest.mark.parametrize("rate", [0.1, 0.4, 0.75])
def test_masks_drop_at_their_rate_and_keep_the_mean(rate):
    torch.manual_seed(0)
    dropped = Masks(10)(rate, torch.ones(101, 199))
    assert (dropped == 0).float().mean().item() == pytest.approx(rate, abs=0.005)
    assert dropped.mean().item() == pytest.approx(1, abs=0.02)


def test_a_seeded_pass_is_one_hypothesis_for_all_samples():
    method, batch = muda_on("conv28")
    model = method.model.eval()
    together = model.sample(batch.target, 4, seed=3)
    torch.testing.assert_close(torch.cat([model.sample(x[None], 4, seed=3) for x in batch.target], dim=1), together)
    assert not torch.allclose(together[0], together[1])


@pytest.mark.parametrize("method", [name for name in BUILT_IN if name != "target-only"])
def test_target_labels_leave_the_weights_bit_for_bit_the_same(method):
    source, (x, y) = shape_arrays(), shape_arrays(shifted=True)
    request = {"source": source, "method": method, "device": "cpu", "progress": False, **BRIEF}
    true, shuffled, removed = (lab.train(target=t, **request) for t in ((x, y), (x, y[::-1]), x))
    assert same_weights(true, shuffled) and same_weights(true, removed)
    assert "target_accuracy" in true.summary and "target_accuracy" not in removed.summary


def test_disagreement_over_pairs():
    assert disagreement(np.array([[0, 0, 0, 0], [0, 0, 0, 1], [1, 1, 0, 1]])) == pytest.approx(
        (0.5, np.std([0.25, 0.75, 0.5]), 0.75)
    )


@pytest.mark.parametrize("classes", [2, 10, 60])
def test_a_model_that_never_rejects_has_h_zero(classes):
    labels = np.arange(classes + 1).repeat(3)
    scores = universal_scores(labels, labels % classes, np.ones(len(labels)), classes)
    assert scores["h_score"] == 0 and scores["auroc"] == 0.5
    assert scores["mean_class_accuracy"] == pytest.approx(classes / (classes + 1))


def test_universal_scores_by_hand():
    labels, predictions = np.array([0, 0, 0, 0, 1, 3, 3]), np.array([0, 0, 0, 2, 1, 3, 0])
    scores = universal_scores(labels, predictions, np.array([9, 8, 7, 1, 6, 0, 2]), 3)
    assert (scores["shared_accuracy"], scores["unknown_accuracy"], scores["auroc"]) == (0.875, 0.5, pytest.approx(0.9))
    assert scores["h_score"] == pytest.approx(2 / (1 / 0.875 + 1 / 0.5))
