"""The GPU path: for real where there is one, and on meta tensors anywhere."""

import numpy as np
import pytest
import torch
from helpers import BRIEF, shape_arrays
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import lab
from lab.errors import ConfigError
from lab.methods import BUILT_IN, find_method
from lab.training import device as devices
from lab.training.fit import batches
from lab.training.resolve import resolve
from lab.training.setup import Pipeline, make_loaders, problem_for

GPUS = [name for name in devices.devices() if name != "cpu"][:1] or [pytest.param("", marks=pytest.mark.skip("no GPU"))]
CASES = [
    *({"method": name} for name in BUILT_IN),
    {"method": "muda", "recipe": "paper"},
    {"method": "muda", "backbone": "test_resnet", "weights": "random", "frozen": False, "image_size": 32},
]


class NoStrayTensors(TorchDispatchMode):
    """Fails on an operation that mixes CPU tensors with the device's. Reading a meta tensor's value fails by itself."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor) and leaf.ndim]
        assert len({tensor.device.type for tensor in tensors}) <= 1, f"{function} mixes devices"
        return function(*args, **kwargs or {})


def steps_on(device, **request):
    config = resolve(source=shape_arrays(), target=shape_arrays(shifted=True), **BRIEF | request)
    pipeline = Pipeline.choose(config, problem := problem_for(config), torch.device(device))
    method = find_method(config.method)(pipeline.model(), config, make_loaders(problem, pipeline)[0], pipeline.mixed)
    return map(method.update, batches(method, 2, 0, 10))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_step_has_no_stray_cpu_tensor_and_reads_nothing_back(case):
    steps = steps_on("meta", **case)
    with NoStrayTensors():
        losses = [next(steps) for _ in range(2)][-1]
    assert {loss.device.type for loss in losses.values()} == {"meta"}


@pytest.mark.parametrize("fault", [lambda x: x + torch.ones(x.shape[1:]), lambda x: x * x.sum().item()])
def test_that_check_catches_both_faults(fault):
    class Careless(lab.Method):
        name = "careless"

        def losses(self, batch):
            return {"loss": self.model(fault(batch.target)).sum()}

    steps = steps_on("meta", method=Careless)
    with pytest.raises((AssertionError, RuntimeError), match="mixes devices|meta"), NoStrayTensors():
        next(steps)


@pytest.mark.parametrize(("cuda", "mps", "chosen"), [(2, True, "cuda:0"), (0, True, "mps"), (0, False, "cpu")])
def test_auto_takes_the_best_device(cuda, mps, chosen, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "A card")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert str(devices.choose_device("auto")) == chosen
    with pytest.raises(ConfigError, match="not found"):
        devices.choose_device("cuda:7")


def test_mixed_precision_trains(shapes):
    run = lab.train(**shapes, method="muda", progress=False, **BRIEF | {"precision": "bfloat16", "pretrain_steps": 40})
    assert run.setup["environment"]["precision"] == "bfloat16" and run.summary["source_accuracy"] > 0.8


@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize("method", BUILT_IN)
def test_a_run_on_a_gpu(gpu, method, shapes):
    run = lab.train(**shapes, method=method, device=gpu, pretrain_steps=60, adapt_steps=20, checkpoint_seconds=0.2)
    assert run.setup["environment"]["device"] == gpu and run.summary["source_accuracy"] > 0.8
    assert np.isfinite(run.predict(shapes["target"])["uncertainty"]).all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
def test_a_step_never_waits_for_cuda():
    steps = steps_on("cuda", method="muda", precision="auto")
    next(steps)
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = next(steps)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses["uncertainty"].isfinite()
