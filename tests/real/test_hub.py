"""Hugging Face's clients, against a hub on loopback and one real model."""

import hashlib
import json
import os
import pickle
import tomllib

import pytest
from support import TOOLS
from test_record import APPROVE, Site

PYTHON = TOOLS / "hub/bin/python"
WEIGHTS = (2).to_bytes(8, "little").decode() + "{}" + "w" * 100_000
MODEL = {
    "config.json": '{"model_type": "bert", "hidden_size": 48}',
    "model.safetensors": WEIGHTS,
    "notes/a b.txt": "notes",
    "pytorch_model.bin": pickle.dumps({}, protocol=0).decode(),
}
ROWS = {"README.md": "# Rows\n", "data/train.csv": "a,b\n1,2\n3,4\n", "data/test.csv": "a,b\n5,6\n"}
LOAD_ROWS = "import datasets; print({name: list(it['a']) for name, it in datasets.load_dataset('o/rows').items()})"


class Hub(Site):
    def publish(self, name, files):
        """Gives the commit. Weights are behind a redirect, as on the hub."""
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        api = f"/api/{name}" if name.startswith("datasets/") else f"/api/models/{name}"
        tree = []
        for path, text in files.items():
            entry = {"type": "file", "path": path, "size": len(text)}
            entry["oid"] = hashlib.sha1(f"blob {len(text)}\0{text}".encode()).hexdigest()
            place = f"/{name}/resolve/{commit}/{path.replace(' ', '%20')}"
            self.pages[place] = text
            if text == WEIGHTS:
                entry["lfs"] = {"oid": hashlib.sha256(text.encode()).hexdigest()}
                self.pages |= {place: lambda: (302, {"Location": "/large?signed"}, ""), "/large": text}
            tree.append(entry)
        self.pages[f"{api}/tree/{commit}"] = json.dumps(tree)
        for revision in ["main", commit]:
            self.pages[f"{api}/revision/{revision}"] = json.dumps(
                {"sha": commit, "lastModified": "2024-01-01T00:00:00Z"}
            )
        return commit


@pytest.fixture
def hub(project):
    with Hub() as hub:
        project.configure(f'[upstream.hf.default]\nurl = "{hub.url}"\naliases = ["huggingface.co"]')
        yield hub


def test_clients_get_the_pinned_files_and_the_reason_for_the_rest(project, hub, enter):
    commit = hub.publish("o/model", MODEL)
    hub.publish("o/custom", {"config.json": '{"auto_map": {"AutoConfig": "code.Config"}}', "code.py": "print()"})
    hub.publish("datasets/o/rows", ROWS)
    project.configure('upstream.hf.default.token_env = "HUB_TOKEN"')
    project.env["HUB_TOKEN"] = "s3cret"
    project.door("allow", "hf:o/model", "hf:o/custom", "hf:datasets/o/rows")
    assert all("Bearer s3cret" in request for request in hub.requests)
    inside = enter()

    script = f"""if True:
        import huggingface_hub, pathlib, transformers
        folder = pathlib.Path(huggingface_hub.snapshot_download("o/model"))
        print(folder.name, sorted(str(it.relative_to(folder)) for it in folder.rglob("*") if it.is_file()))
        print(transformers.AutoConfig.from_pretrained("o/model", cache_dir="other").hidden_size)
        {LOAD_ROWS}
    """
    assert inside.run(PYTHON, "-c", script).stdout.splitlines() == [
        f"{commit} ['config.json', 'model.safetensors', 'notes/a b.txt']",
        "48",
        "{'train': [1, 3], 'test': [5]}",
    ]
    inside.run("hf", "download", "o/model", "model.safetensors", f"--revision={commit}", "--local-dir=model")
    assert (inside.root / "model/model.safetensors").read_text() == WEIGHTS

    # `hf` asks for this without its token.
    statuses = {record["status"] for record in project.requests() if "agent-harnesses" in record["path"]}
    assert statuses == ({401} if "HF_ENDPOINT" in inside.env else {200})

    def refusal(*words):
        return " ".join(inside.run("hf", "download", *words, code="failure").text.split())

    assert "door allow hf:o/other" in refusal("o/other")
    assert "File not found" in refusal("o/model", "pytorch_model.bin")
    load = "import huggingface_hub; huggingface_hub.hf_hub_download('o/model', 'pytorch_model.bin')"
    assert "pytorch_model.bin of hf:o/model" in inside.run(PYTHON, "-c", load, code=1).stderr
    load = "import transformers; transformers.AutoConfig.from_pretrained('o/custom')"
    assert "door approve" in inside.run(PYTHON, "-c", load, code=1).stderr
    assert "door approve" in refusal("o/custom", "config.json")
    assert "door approve" in refusal("o/custom", "code.py")
    assert "pickle" in project.door("allow", "hf:o/model", "--files=*.bin").text
    project.door("reload")
    assert "door approve" in refusal("o/model", "pytorch_model.bin")
    project.door(*APPROVE)
    project.door("reload")
    inside.run("hf", "download", "o/model", "pytorch_model.bin")
    project.stop()
    project.door("audit", "verify", "--strict")
    project.door("audit", "replay")


def test_recording_learns_the_files_that_a_script_loads(project, hub):
    hub.publish("o/model", MODEL)
    hub.publish("datasets/o/rows", ROWS)
    script = f"import huggingface_hub; huggingface_hub.hf_hub_download('o/model', 'model.safetensors'); {LOAD_ROWS}"
    # `datasets` asks this service too, and goes on without it.
    project.allowlist('deny = ["file:https://datasets-server.huggingface.co/*"]')
    for command, code in [("record", 1), ("run", 0)]:
        home = f"HF_HOME={project.root / command}"
        result = project.door(command, "--", "env", home, PYTHON, "-c", script, code=code)
        assert result.stdout == "{'train': [1, 3], 'test': [5]}\n"
    rules = tomllib.loads((project.root / "allowlists/default.toml").read_text())["hf"]
    assert rules["o/model"]["files"] == ["model.safetensors"]


def test_a_real_model_gives_an_output_under_door_run(project):
    name = "Xenova/all-MiniLM-L6-v2"
    url = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    project.configure(f'[upstream.hf.default]\nurl = "{url}"\naliases = ["huggingface.co"]\ntimeout = "5m"')
    project.door("allow", f"hf:{name}", "--files=*.json", "--files=onnx/model.onnx")
    script = f"""if True:
        import huggingface_hub, onnxruntime, transformers
        model = onnxruntime.InferenceSession(huggingface_hub.hf_hub_download("{name}", "onnx/model.onnx"))
        def meaning(text):
            tokens = transformers.AutoTokenizer.from_pretrained("{name}")(text, return_tensors="np")
            vector = model.run(None, dict(tokens))[0][0].mean(axis=0)
            return vector / (vector @ vector) ** 0.5
        cat, kitten, tax = map(meaning, ["a cat", "a kitten", "income tax"])
        print(len(cat), cat @ kitten > 0.6 > cat @ tax)
    """
    result = project.door("run", "--", "env", f"HF_HOME={project.root / 'cache'}", PYTHON, "-c", script)
    assert result.stdout == "384 True\n"
    assert "refused" not in result.stderr
