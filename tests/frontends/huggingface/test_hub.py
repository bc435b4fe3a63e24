"""Models on the hub, against a stand-in that serves folders from this process."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import numpy as np
import onnx
import pytest
from huggingface_hub import constants
from llamas import write_checkpoint

import sfumato


class Hub:
    """`revisions` maps a branch or tag of owner/model to a folder, which is one commit."""

    def __init__(self):
        self.revisions = {}
        self.commits = {}
        self.failing = {}
        self.requests = []

    def publish(self, revision, folder):
        commit = hashlib.sha1(str(folder).encode()).hexdigest()
        self.revisions[revision] = commit
        self.commits[commit] = folder

    def answer(self, path):
        revision, _, name = path.removeprefix("/owner/model/resolve/").partition("/")
        self.requests.append(name)
        commit = self.revisions.get(unquote(revision), revision)
        if name in self.failing:
            return self.failing[name], {}, b""
        if commit not in self.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if not (self.commits[commit] / name).is_file():
            return 404, {}, b""
        data = (self.commits[commit] / name).read_bytes()
        return 200, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(data).hexdigest()}, data


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            status, headers, data = hub.answer(self.path)
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(data)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield hub
    server.shutdown()
    server.server_close()


def checkpoint_that_ends_with(folder, token):
    write_checkpoint(folder, num_hidden_layers=1, eos_token_id=1)
    if token is not None:
        (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": token}))
    return folder


def end_tokens(model):
    return model.checkpoint.generation_config.end_tokens


@pytest.mark.parametrize("status", [401, 403, 429, 503])
def test_a_failure_is_not_taken_for_an_absent_file(hub, tmp_path, status):
    hub.publish("main", checkpoint_that_ends_with(tmp_path / "a", 7))
    hub.failing["generation_config.json"] = status
    with pytest.raises(sfumato.InputError, match=rf"generation_config.json .* answered {status}"):
        sfumato.generate("owner/model", [1])
    hub.failing.clear()
    assert end_tokens(sfumato.load("owner/model")) == {7}


def test_a_model_that_was_used_once_needs_no_hub(hub, tmp_path):
    hub.publish("main", checkpoint_that_ends_with(tmp_path / "a", None))
    assert end_tokens(sfumato.load("owner/model")) == {1}
    hub.requests.clear()
    assert end_tokens(sfumato.load("owner/model")) == {1}
    assert hub.requests == []


def test_offline_mode_takes_the_cache_as_it_is(hub, tmp_path, monkeypatch):
    hub.publish("main", checkpoint_that_ends_with(tmp_path / "a", None))
    sfumato.load("owner/model")
    assert {name for name in hub.requests if not name.startswith("api/")} == {"config.json"}
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert end_tokens(sfumato.load("owner/model")) == {1}


def test_a_revision_can_be_named(hub, tmp_path):
    hub.publish("main", checkpoint_that_ends_with(tmp_path / "a", 7))
    hub.publish("refs/pr/1", checkpoint_that_ends_with(tmp_path / "b", 8))
    assert end_tokens(sfumato.load("owner/model@refs/pr/1")) == {8}
    assert end_tokens(sfumato.load(f"owner/model@{hub.revisions['main']}")) == {7}
    with pytest.raises(sfumato.InputError, match=r"owner/model@v9 .*Revision Not Found"):
        sfumato.load("owner/model@v9")


def test_all_files_come_from_one_commit(hub, tmp_path):
    hub.publish("main", checkpoint_that_ends_with(tmp_path / "a", 7))
    model = sfumato.load("owner/model")
    hub.publish("main", checkpoint_that_ends_with(tmp_path / "b", 8))
    assert end_tokens(model) == {7}


@pytest.mark.parametrize("name", ["model.onnx", "onnx/model.onnx"])
def test_an_onnx_models_external_data_comes_with_it(hub, tmp_path, name):
    text = "g (float[2] x) => (float[2] y) { y = Add(x, w) }"
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {text}')
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([3, 4]), "w"))
    path = tmp_path / "a" / name
    path.parent.mkdir(parents=True)
    onnx.save(proto, path, save_as_external_data=True, location="model.onnx_data", size_threshold=0)
    hub.publish("main", tmp_path / "a")
    assert sfumato.load("owner/model").evaluate({"x": [1, 1]})["y"].tolist() == [4, 5]


def test_another_family_gets_a_hint_at_its_onnx_export(hub, tmp_path):
    write_checkpoint(tmp_path / "a", shards=0, model_type="gpt2")
    hub.publish("main", tmp_path / "a")
    with pytest.raises(sfumato.InputError, match=r'model_type is "gpt2".* other models as ONNX'):
        sfumato.load("owner/model")
