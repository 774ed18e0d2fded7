"""Starting the dashboard from the command."""

from pathlib import Path

ADDRESS = "127.0.0.1"


def serve(port: int | None = None, browser: bool = True) -> None:
    """Run Streamlit in this process until it is stopped. Flags outrank any config file or variable of the user's."""
    from streamlit.web.cli import main

    flags = [f"--server.address={ADDRESS}", "--browser.gatherUsageStats=false"]
    flags += [f"--server.port={port}"] * (port is not None) + ["--server.headless=true"] * (not browser)
    main(["run", str(Path(__file__).with_name("entry.py")), *flags], prog_name="streamlit")
