"""Every notebook runs, at a reduced size and from another folder."""

import re

import nbformat
import pytest
from helpers import ROOT
from jupyter_client.manager import KernelManager
from nbclient import NotebookClient

NOTEBOOKS = sorted(path for path in (ROOT / "notebooks").glob("*/*.ipynb"))
REDUCED = (
    "SETTINGS = {'pretrain_steps': 20, 'adapt_steps': 12, 'batch_size': 16, 'evaluations': 2}; SEEDS = [0, "
    "1]; STEPS = 20"
)


def test_there_is_a_notebook_for_each_figure_and_none_has_outputs():
    assert [path.name.split("-")[1] for path in NOTEBOOKS if path.parent.name == "figures"] == list("123456789")
    for path in NOTEBOOKS:
        cells = nbformat.read(path, 4).cells
        assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells), path.name
        assert sum("parameters" in cell.metadata.get("tags", ()) for cell in cells) == 1, path.name


@pytest.mark.parametrize("group", ["figures", "walkthroughs"])
def test_the_notebooks_run(group, tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # sweeps then stay in the kernel
    kernel = KernelManager(kernel_name="python3", ip="127.0.0.1")  # one for all, so that torch is imported once
    kernel.start_kernel(cwd=tmp_path)
    try:
        for path in (path for path in NOTEBOOKS if path.parent.name == group):
            notebook = nbformat.read(path, 4)
            parameters = next(cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
            parameters.source = f"%reset -f\n{parameters.source}\n{REDUCED}"
            parameters.source += "; SETTINGS |= {'seeds': [0, 1], 'passes': [3, 30]}" * ("-8-" in path.name)
            answers = re.findall(r"```python\n(for .*?|scan.*?)```", notebook.cells[-1].source, re.DOTALL)
            notebook.cells += map(nbformat.v4.new_code_cell, answers)
            client = NotebookClient(notebook, km=kernel, timeout=300)
            client.execute()
            client.kc.stop_channels()
            outputs = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
            assert any("application/vnd.plotly.v1+json" in output for output in outputs), path.name
    finally:
        kernel.shutdown_kernel(now=True)
