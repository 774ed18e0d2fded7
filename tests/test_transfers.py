"""Downloads and uploads, through the real clients and against servers on this machine."""

import hashlib
import os
import shutil
import ssl
import subprocess
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
import timm
from playwright.sync_api import expect
from safetensors.torch import save
from test_browser import PATIENCE, Server, browser, button, enter, field  # noqa: F401 (a fixture)
from test_data import write_usps
from torchvision.datasets import USPS

from lab.config import Config
from lab.data.loading import load_domain
from lab.errors import DataError
from lab.models.backbones import load_backbone
from lab.models.model import digest
from lab.store.paths import data_root

UPLOAD_MB = int(os.environ.get("UDA_LAB_TEST_UPLOAD_MB", 8))  # the dashboard's own limit is 2048


class Mirror(BaseHTTPRequestHandler):
    """Sends each request on to /files/, as the real hosts send theirs to a store, and serves it there."""

    def do_GET(self):
        name = self.path.rpartition("/")[2]
        content, moved = self.server.files.get(name), not self.path.startswith("/files/")
        self.send_response(404 if content is None else 302 if moved else 200)
        body = b"" if content is None or moved else content
        if content is not None:
            self.send_header("Location", f"{self.server.address}/files/{name}")
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("X-Linked-Size", str(len(content)))
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if self.server.cuts_off else body)

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(request, tmp_path, monkeypatch):
    """A server that is sound, that breaks off each file halfway, or whose certificate nobody has signed."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Mirror)
    server.files, server.cuts_off, secure = {}, request.param == "truncated", request.param == "certificate"
    server.address = f"http{'s' * secure}://127.0.0.1:{server.server_port}"
    if secure:
        if not shutil.which("openssl"):
            pytest.skip("needs openssl on PATH")
        words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1 -keyout key -out cert"
        subprocess.run(["openssl", *words.split()], cwd=tmp_path, check=True, capture_output=True)
        (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "cert", tmp_path / "key")
        server.socket = context.wrap_socket(server.socket, server_side=True)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


FAULTS = [("sound", None), ("truncated", "could not be downloaded"), ("certificate", "not trusted.*SSL_CERT_FILE")]


@pytest.mark.parametrize(("mirror", "message"), FAULTS, indirect=["mirror"])
def test_a_data_set_is_downloaded_whole_or_not_at_all(mirror, message, tmp_path, monkeypatch):
    write_usps(tmp_path / "published")
    for split, (_, name, _) in USPS.split_list.items():
        mirror.files[name] = content = (tmp_path / "published" / "usps" / name).read_bytes()
        monkeypatch.setitem(
            USPS.split_list, split, [f"{mirror.address}/{name}", name, hashlib.md5(content).hexdigest()]
        )
    if message:
        with pytest.raises(DataError, match=f"{message}.*usps/usps.bz2"):
            load_domain("usps")
        assert not list(data_root().iterdir())
    else:
        assert len(load_domain("usps").train) == 20
        assert {path.name: path.read_bytes() for path in data_root().glob("*/*")} == mirror.files


@pytest.mark.parametrize(("mirror", "message"), FAULTS, indirect=["mirror"])
def test_weights_are_downloaded_whole_or_not_at_all(mirror, message, tmp_path, monkeypatch):
    network = timm.create_model("test_resnet")
    mirror.files["model.safetensors"] = save(network.state_dict())
    template = mirror.address + "/{repo_id}/resolve/{revision}/{filename}"
    settings = {
        "ENDPOINT": mirror.address,
        "HUGGINGFACE_CO_URL_TEMPLATE": template,
        "HF_HUB_CACHE": str(tmp_path / "hub"),
    }
    for name, value in (settings | {"HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_TELEMETRY": True}).items():
        monkeypatch.setattr(huggingface_hub.constants, name, value)
    monkeypatch.setattr(huggingface_hub.file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    monkeypatch.setattr(huggingface_hub.file_download.time, "sleep", lambda seconds: None)  # between its retries
    assert huggingface_hub.hf_hub_url("timm/a", "b").startswith(mirror.address)
    if message:
        with pytest.raises(DataError, match=f"{message}.*`weights`"):
            load_backbone(Config(backbone="test_resnet"))
        assert not list(tmp_path.rglob("model.safetensors"))
    else:
        network.reset_classifier(0)
        assert load_backbone(Config(backbone="test_resnet")).digest == digest(network.state_dict().values())


def test_an_upload_near_the_limit_arrives_whole_and_one_past_it_is_refused(browser, shapes, tmp_path):  # noqa: F811
    for name, megabyte in (("near", 0.98 * 10**6), ("past", 2**20)):
        shutil.make_archive(tmp_path / name, "zip", shapes["source"])
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "a") as archive:
            archive.writestr("film.mp4", bytes(int(megabyte * UPLOAD_MB)))
    (server := Server(tmp_path)).start(f"--server.maxUploadSize={UPLOAD_MB}")
    try:
        (page := browser.new_page()).set_default_timeout(PATIENCE)
        page.goto(f"{server.address}/own_data")
        page.locator(".st-key-field-source input[type=file]").set_input_files(tmp_path / "near.zip")
        expect(field(page, "Source")).to_have_value("near.zip (uploaded)")
        page.locator(".st-key-field-target input[type=file]").set_input_files(tmp_path / "past.zip")
        expect(page.locator(".st-key-field-target")).to_contain_text("or smaller")
        enter(page, "Target", str(shapes["target"]))
        button(page, "Preview the data").click()
        expect(page.get_by_text("64 small images, in 4 classes")).to_be_visible()
    finally:
        server.stop()
    (kept,) = (tmp_path / "home" / "inputs").glob("*/*")
    assert kept.read_bytes() == (tmp_path / "near.zip").read_bytes()
