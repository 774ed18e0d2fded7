"""The GPU path: for real where there is one, and on meta tensors anywhere."""

import json
import re
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import BRIEF, moons, shape_arrays
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import lab
from lab.cli import app
from lab.config import Preprocessing
from lab.data import augment, images
from lab.data.domain import Split
from lab.errors import ConfigError, DataWarning
from lab.jobs import runners
from lab.methods import BUILT_IN, find_method
from lab.models import features
from lab.models.backbones import Backbone
from lab.training import device as devices
from lab.training.evaluation import infer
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


@pytest.fixture
def machine(monkeypatch):
    """Stands in for a computer's GPUs: ``machine({"cuda:0": error or None})``. Returns those that have been used."""

    def build(gpus, nvidia_tools=False):
        ones, used = torch.ones, []

        def small_operation(*shape, device=None, **options):
            if device in gpus:
                used.append(device)
                if gpus[device]:
                    raise RuntimeError(gpus[device])
            return ones(*shape, device=None if device in gpus else device, **options)

        def name(index):
            assert not gpus[f"cuda:{index}"], "a broken driver cannot even name its card"
            return "A card"

        devices._fault.cache_clear()
        monkeypatch.setattr(torch, "ones", small_operation)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: sum(gpu != "mps" for gpu in gpus))
        monkeypatch.setattr(torch.cuda, "get_device_name", name)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: "mps" in gpus)
        monkeypatch.setattr(devices, "shutil", SimpleNamespace(which=lambda tool: nvidia_tools))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        return used

    yield build
    devices._fault.cache_clear()


@pytest.mark.parametrize(
    ("gpus", "chosen"),
    [
        ({"cuda:0": None, "cuda:1": None, "mps": None}, "cuda:0"),
        ({"cuda:0": "no kernel image is available", "cuda:1": None}, "cuda:1"),
        ({"mps": None}, "mps"),
        ({}, "cpu"),
    ],
)
def test_auto_takes_the_best_device_that_works(gpus, chosen, machine):
    machine(gpus)
    assert str(devices.choose_device("auto")) == chosen == next(iter(devices.devices()))
    assert str(devices.choose_device("auto", "mlp")) == "cpu"
    with pytest.raises(ConfigError, match="not found"):
        devices.choose_device("cuda:7")


def test_a_gpu_that_is_counted_but_unusable_breaks_no_run(machine):
    used = machine({"cuda:0": "The NVIDIA driver on your system is too old"})
    assert moons(**BRIEF).summary and not used
    with pytest.warns(DataWarning, match="too old.*Update its driver.*processor is used"):
        assert lab.train("moons", network="dense", progress=False, **BRIEF).setup["environment"]["device"] == "cpu"
    with pytest.raises(ConfigError, match="too old.*Update its driver"):
        lab.train("moons", device="cuda")


def test_a_windows_user_learns_that_the_default_wheel_has_no_cuda(machine, monkeypatch):
    machine({}, nvidia_tools=True)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(devices.platform, "system", lambda: "Windows")
    with pytest.warns(DataWarning, match="no CUDA.*Windows.*pytorch.org"):
        devices.choose_device("auto")
    with pytest.raises(ConfigError, match="no CUDA.*Windows"):
        devices.choose_device("cuda")


def as_if_on_a_gpu(run):
    for name, part in (("run.json", "config"), ("setup.json", "environment")):
        if (path := run.path / name).exists():
            record = json.loads(path.read_text())
            record[part] |= {"device": "cuda:0"} | ({"precision": "bfloat16"} if part == "environment" else {})
            path.write_text(json.dumps(record))
    return run.path


def test_a_gpus_run_goes_on_and_predicts_on_a_processor_without_bfloat16(machine, monkeypatch, tmp_path):
    class Failure(lab.Callback):
        def on_step(self, state):
            raise RuntimeError("CUDA error: unspecified launch failure")

    machine({"cuda:0": None})  # it passes the probe, and any real work on it would fail
    monkeypatch.setattr(devices, "_has_bfloat16", lambda device: False)
    for seed in (0, 1):
        with pytest.raises(RuntimeError):
            moons(seed=seed, callbacks=[Failure()], out=tmp_path / str(seed), **BRIEF)
        as_if_on_a_gpu(lab.load_run(tmp_path / str(seed)))
    with pytest.warns(DataWarning, match="began on cuda:0"):
        app(["resume", str(tmp_path / "0"), "--device", "cpu"], standalone_mode=False)
        (swept,) = lab.sweep("moons", seeds=[1], device="cpu", progress=False, **BRIEF).runs
    for run in (lab.load_run(tmp_path / "0"), swept):
        assert run.summary and run.path.parent == tmp_path and run.config.device == "cpu"
        assert run.setup["environment"]["precision"] == "float32" and run.setup["began_in"]["device"] == "cuda:0"

    path = as_if_on_a_gpu(swept)
    assert lab.load_run(path, device="cpu").pipeline.dtype == torch.float32
    np.save(tmp_path / "new.npy", np.ones((3, 2)))
    for words in (["predict", path, tmp_path / "new.npy", "--out", tmp_path / "new.csv"], ["report", path]):
        app([*map(str, words), "--device", "cpu"], standalone_mode=False)
    assert len((tmp_path / "new.csv").read_text().splitlines()) == 4 and (path / "report.html").exists()


def test_sweeps_spread_over_the_cards_and_keep_tiny_networks_on_the_cores(machine, monkeypatch):
    machine({"cuda:0": None, "cuda:1": "no kernel image is available", "cuda:2": None})
    monkeypatch.setattr(
        runners, "Workers", lambda environments: [each.get("CUDA_VISIBLE_DEVICES") for each in environments]
    )
    monkeypatch.setattr("loky.cpu_count", lambda: 4)
    tiny, larger = resolve("moons"), resolve("moons", network="dense")
    for config, cards in ((tiny, [None] * 4), (larger, ["0", "2"])):
        assert runners.executor_for([SimpleNamespace(config=config)] * 9, None, None) == cards
    with ExitStack() as others:  # as Dask's workers do, which all see every card
        assert [others.enter_context(runners._own_card(larger)) for _ in range(3)] == ["cuda:0", "cuda:2", "cuda:0"]
    with runners._own_card(larger) as card, runners._own_card(tiny) as none:
        assert (card, none) == ("cuda:0", None)


class Watching(TorchDispatchMode):
    """Notes the operations that run, each with its tensors."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.seen.append((str(function), [leaf for leaf in tree_leaves(args) if isinstance(leaf, torch.Tensor)]))
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("case", [{"method": "muda-plus"}, CASES[-1]], ids=["small", "backbone"])
def test_on_apples_gpus_nothing_is_channels_last(case, monkeypatch):
    def contiguous():
        with Watching() as watch:
            next(steps_on("cpu", **case))
        layers = [tensors for name, tensors in watch.seen if re.search("(convolution|batch_norm).default", name)]
        return {tensor.is_contiguous() for tensors in layers for tensor in tensors}

    assert False in contiguous()
    monkeypatch.setattr(augment, "CONTIGUOUS_ON", ("cpu",))  # the processor stands in
    assert contiguous() == {True}


def test_evaluation_waits_for_the_device_only_after_its_last_chunk(moons_run):
    chunks = iter([torch.zeros(4, 2, device="meta")] * 3)
    model = moons_run.model().to("meta")
    model.extras.update({name: value.to("meta") for name, value in model.extras.items()})
    with pytest.raises(NotImplementedError, match="meta"):  # reading a value back is all that fails
        infer(model, chunks, seed=0)
    assert not list(chunks)


def test_one_pool_of_decoders_feeds_a_whole_extraction(monkeypatch):
    pools, pool = [], images.ThreadPoolExecutor
    monkeypatch.setattr(images, "ThreadPoolExecutor", lambda threads: pools.append(threads) or pool(threads))
    monkeypatch.setattr(features, "COMMIT_EVERY", 16)
    network = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    backbone = Backbone(network, 3, Preprocessing(resize=8, size=8), "mean", "")
    encoder, split = features.Encoder(backbone, torch.device("cpu"), torch.float32), Split(shape_arrays(count=50)[0])
    assert np.array_equal(encoder(split), encoder(split)) and len(pools) == 1  # the second came from the cache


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
