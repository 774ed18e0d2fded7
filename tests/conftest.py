import os
from pathlib import Path

import pytest

REAL_DATA = os.environ.get("UDA_LAB_DATA")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run side by side
os.environ["NUMBA_DISABLE_JIT"] = "1"  # UMAP on a few points takes less time than compiling it
os.environ["STREAMLIT_SERVER_ADDRESS"] = "127.0.0.1"
os.environ["STREAMLIT_BROWSER_GATHER_USAGE_STATS"] = "false"
pytest.register_assert_rewrite("helpers")

from helpers import BRIEF, write_shapes  # noqa: E402

import lab  # noqa: E402


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test gets an empty home folder and an empty data root."""
    monkeypatch.setenv("UDA_LAB_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("UDA_LAB_DATA", str(tmp_path / "data"))
    return tmp_path / "home"


@pytest.fixture
def real_data(monkeypatch):
    if not REAL_DATA or not (Path(REAL_DATA) / "usps").exists():
        pytest.skip("needs MNIST and USPS under UDA_LAB_DATA")
    monkeypatch.setenv("UDA_LAB_DATA", REAL_DATA)
    return Path(REAL_DATA)


@pytest.fixture(scope="session")
def shared_home(tmp_path_factory):
    return tmp_path_factory.mktemp("shared-home")


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Class folders of small images: a source, and a dimmer, noisier target."""
    root = tmp_path_factory.mktemp("shapes")
    return {"source": write_shapes(root / "studio"), "target": write_shapes(root / "street", shifted=True)}


def _shared_run(shared_home, **request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UDA_LAB_HOME", str(shared_home))
        return lab.train(**request, device="cpu", progress=False)


@pytest.fixture(scope="session")
def moons_run(shared_home):
    return _shared_run(shared_home, task="moons")


@pytest.fixture(scope="session")
def image_run(shared_home, shapes):
    return _shared_run(shared_home, **shapes, method="muda", **BRIEF | {"pretrain_steps": 40, "adapt_steps": 20})


@pytest.fixture(scope="session")
def universal_run(shared_home, shapes):
    return _shared_run(shared_home, **shapes, labels="2/1/1", **BRIEF | {"pretrain_steps": 40, "adapt_steps": 20})
