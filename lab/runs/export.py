"""A run's adapted model as one ONNX file, with its class names and preprocessing."""

import copy
import json
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from lab.data.augment import view
from lab.data.domain import UNKNOWN
from lab.errors import ConfigError, RunError
from lab.runs.run import Run, as_run
from lab.store.files import check_output, replacing

TOLERANCE = 1e-3  # on softmax scores


class _Whole(nn.Module):
    """From resized uint8 images, or encoded vectors, to softmax scores and a class index."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.model, self.preprocessing, encoder = run.model().cpu(), run.preprocessing, run.pipeline.encoder
        self.front = copy.deepcopy(encoder.backbone.network).cpu() if encoder else nn.Identity()
        rule, self.model.extras = self.model.rule, {name: value.cpu() for name, value in self.model.extras.items()}
        self.rule = rule and rule.load(rule.stored(), torch.device("cpu"))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        if self.preprocessing.features and self.preprocessing.standardise:
            inputs = (inputs - torch.tensor(self.preprocessing.mean)) / torch.tensor(self.preprocessing.std)
        x = self.front(view(inputs, self.preprocessing))
        outputs = self.model.objective.outputs(logits := self.model.C(features := self.model.F(x)))
        prediction = self.model.objective.decode(outputs)
        if self.rule:
            unknown = self.rule.knownness(x, features, outputs) < self.rule.threshold
            prediction = torch.where(unknown, self.model.classes, prediction)
        return self.model.calibrated(logits), prediction


def export(run: Run | str | Path, path: str | Path) -> float:
    """Write the adapted model as one ONNX file, with its class names and preprocessing.

    The file is written only once onnxruntime has given the same scores as torch.

    Parameters
    ----------
    run : Run, str or Path
        A finished run, or its folder.
    path : str or Path
        The file to write.

    Returns
    -------
    float
        The largest difference between the two sets of scores.

    Examples
    --------
    >>> lab.export(run, "model.onnx")
    """
    try:
        import onnxruntime
        import onnxscript  # noqa: F401
    except ImportError:
        raise ConfigError('Export needs ONNX. Install it with: pip install ".[onnx]"') from None
    check_output(Path(path), *(f"\x08{version:c}\x12\x07pytorch" for version in range(32)))  # torch's ONNX, any version
    run = as_run(run)
    whole, preprocessing, random = _Whole(run).eval(), run.preprocessing, np.random.default_rng(0)
    example: np.ndarray
    if preprocessing.features:
        example = random.standard_normal((5, preprocessing.features), dtype=np.float32)
    else:
        example = random.integers(
            0, 256, (5, preprocessing.resize, preprocessing.resize, preprocessing.channels), dtype=np.uint8
        )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            whole,
            (torch.from_numpy(example[:3]),),
            input_names=["inputs"],
            output_names=["scores", "prediction"],
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            dynamo=True,
            verbose=False,
        )
        expected = whole(torch.from_numpy(example))[0].numpy()
    assert program is not None
    classes = [*run.classes, *[UNKNOWN] * run.config.universal]
    program.model.metadata_props.update(classes=json.dumps(classes), preprocessing=preprocessing.model_dump_json())
    content = program.model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    difference = float(np.abs(session.run(["scores"], {"inputs": example})[0] - expected).max())
    if not difference <= TOLERANCE:
        raise RunError(f"The exported model's scores differ from the run's by {difference:.2g}, so it was not written.")
    with replacing(Path(path)) as temporary:
        temporary.write_bytes(content)
    return difference
