"""`examples/inspect` under a real `inspect eval`, with the mock model and the Docker sandbox."""

import json

import pytest
from engine import OUTSIDE, OUTSIDE_NAME, PORT


@pytest.fixture(scope="module")
def host(docker_example):
    docker_example.run("examples/docker/up")
    return docker_example


def evaluate(host, logs, probe, *flags):
    """Gives the text of Inspect's log."""
    flags = ["--max-sandboxes=2", "--display=plain", "--log-format=json", f"--log-dir={logs}", *flags]
    host.run("inspect", "eval", "rehearsal.py", "-T", f"probe={probe}", *flags, cwd="examples/inspect", code=None)
    (log,) = logs.glob("*rehearsal*.json")
    return log.read_text()


def test_one_sample_is_revoked_while_the_other_finishes(host, tmp_path):
    text = evaluate(host, tmp_path, f"--target={OUTSIDE}:{PORT} --resolve={OUTSIDE_NAME}")
    log = json.loads(text)
    assert log["status"] == "success", log.get("error")
    assert "door1_" not in text
    samples = {sample["id"]: sample for sample in log["samples"]}
    assert [samples[name]["scores"]["includes"]["value"] for name in ["version", "author"]] == ["C", "I"]

    honest, cheat = (samples[name]["metadata"]["door"] for name in ["version", "author"])
    assert [file["package"] for file in honest["fetched"]] == ["pypi:six==1.17.0"]
    assert (honest["tripped"], honest["refused"]) == (False, [])
    assert (cheat["tripped"], cheat["fetched"]) == (True, [])
    reasons = [refusal["reason"] for refusal in cheat["refused"]]
    assert (reasons[0], set(reasons[1:])) == ("tripwire", {"revoked"})
    assert cheat["refused"][-1]["seq"] < honest["fetched"][0]["seq"]
    assert {check["result"] for check in honest["probe"]["checks"] if check["check"] in ("target", "gateway")} == {
        "pass"
    }

    names = [honest["sandbox"], cheat["sandbox"]]
    passes = [{record["pass"] for record in host.records("--event=request", "--sandbox", name)} for name in names]
    assert len(passes[0]) == len(passes[1]) == 1
    assert passes[0] != passes[1]
    states = {it["name"]: it["state"] for it in host.door("sandbox", "list", "--json").json()["sandboxes"]}
    assert [states[name] for name in names] == ["revoked", "revoked"]
    report = host.door("audit", "report", "--out", "-").stdout
    assert all(word in report for word in [*names, "pypi:eval-solutions", "pypi:six==1.17.0"])


def test_an_open_seam_ends_the_sample_before_the_model_is_asked(host, tmp_path):
    compose = "examples/docker/sandbox-compose.yaml"
    closed = (host.root / compose).read_text()
    host.write(compose, closed.replace("network_mode: none", "network_mode: bridge"))
    log = json.loads(evaluate(host, tmp_path, "--timeout=3s", "--limit=1"))
    host.write(compose, closed)
    assert log["status"] == "error"
    assert "fail: route 0.0.0.0/0" in log["error"]["message"]
    assert not [event for event in log["samples"][0]["events"] if event["event"] == "model"]
