"""What a user does on the dashboard, for ``everything.py``. There is no browser here; ``browser.py`` has one."""

import time
from pathlib import Path
from typing import Any

from streamlit import config
from streamlit.testing.v1 import AppTest

import lab
from lab.dashboard.run_widgets import run_id


def visit(page: str, state: dict[str, Any] | None = None, run: str = "", **query: Any) -> AppTest:
    """Open a page with ``state`` and ``query`` in its address, and wait until nothing on it is in progress."""
    config.set_option("server.address", "127.0.0.1")
    app = AppTest.from_file(str(Path(lab.__file__).parent / "dashboard" / "entry.py"), default_timeout=600)
    app.switch_page(f"screens/{page}.py")
    query |= (state or {}) | ({"run": run_id(lab.load_run(run))} if run else {})
    app.query_params.update({name: str(value) for name, value in query.items()})
    return _settled(app)


def _settled(app: AppTest) -> AppTest:
    while app.run().get("progress") or any("[queued]" in text.value for text in app.markdown):
        time.sleep(0.3)
    assert not app.exception and not app.error, (app.exception, app.error)
    return app


def _press(app: AppTest, label: str) -> AppTest:
    next(button for button in app.button if button.label.endswith(label)).click()
    return _settled(app)


def adapt(**request: Any) -> None:
    """Preview, train, and get the report and the downloads on the page for your own data."""
    app = _press(visit("own_data", request, at="preview"), "Adapt and predict")
    assert _press(app, "Export").get("download_button")


def train(**settings: int) -> None:
    """Train on two moons from the Train page."""
    assert _press(visit("train", settings), "Start") and lab.list_runs()[0].summary
