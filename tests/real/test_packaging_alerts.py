"""The alert rules, by promtool and in a Prometheus that scrapes a door."""

import json
import re

import pytest
from support import REPOSITORY, eventually, run, write

RULES = REPOSITORY / "deploy/alerts.yaml"

# For each alert, a series and its values minute by minute: while all is well, and then not.
CASES = {
    "DoorTripwire": ('door_requests_total{reason="tripwire"}', "3x40", "0x35 1x5"),
    "DoorHashMismatch": ('door_alerts_total{kind="hash-mismatch"}', "3x40", "0x35 1x5"),
    "DoorGateRestarted": ("door_gate_restarts_total", "3x40", "0x35 1x5"),
    "DoorGateUnconfined": ("door_gate_confined", "1x40", "0x40"),
    "DoorUploadAttempt": ('door_requests_total{reason="method"}', "3x40", "0x35 1x5"),
    "DoorRefusalBurst": ('door_alerts_total{kind="refusal-burst"}', "3x40", "0x35 1x5"),
    "DoorLockdown": ("door_lockdown", "0x40", "1x40"),
    "DoorDown": ('up{job="door"}', "1x39 0", "1x30 0x10"),
    "DoorNotReady": ("door_ready", "1x35 0x5", "0x40"),
    "DoorLogUnwritable": ("door_log_writable", "1x40", "1x39 0"),
    "DoorCheckpointStale": ("door_checkpoint_age_seconds", "120x40", "0+60x40"),
    "DoorDiskFilling": ("door_disk_free_bytes", "90000000000-1000000x40", "90000000000-1000000000x40"),
    "DoorFilesMissing": ('door_store_files{state="failed"}', "0x35 1x5", "1x40"),
    "DoorReloadFailed": ("door_last_reload_successful", "1x40", "0x40"),
    "DoorSlowDisk": ('door_log_sync_duration_seconds_bucket{le="0.1"}', "0+100x40", "0+50x40"),
    "DoorCutOff": ("door_fleet_cut_off", "0x39 1", "1x40"),
    "DoorLogNotShipped": ("door_fleet_unshipped_records", "10x40", "0+100x40"),
}
# What those are compared with.
GROWING = ["door_log_records", *(f'door_log_sync_duration_seconds_bucket{{le="{bound}"}}' for bound in (1, "+Inf"))]


def test_each_rule_fires_when_it_should_and_only_then(tmp_path):
    run("promtool", "check", "rules", RULES)
    assert re.findall(r"alert: (\w+)", RULES.read_text()) == list(CASES)

    def case(series, firing):
        series = series | dict.fromkeys(GROWING, "0+100x40")
        alerts = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in firing]
        expression = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [{"expr": expression, "eval_time": "40m", "exp_samples": alerts}],
        }

    well = {name: values for name, values, _ in CASES.values()}
    before_the_first_scrape = ["DoorTripwire", "DoorHashMismatch"]
    tests = [
        case(well, firing=[]),
        case({name: values for name, _, values in CASES.values()}, firing=CASES),
        case(well | {CASES[alert][0]: "_x35 1x5" for alert in before_the_first_scrape}, before_the_first_scrape),
    ]
    cases = write(tmp_path / "cases.json", json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    run("promtool", "test", "rules", cases)


@pytest.mark.parametrize("inside", ["anonymous"], indirect=True)
def test_prometheus_scrapes_a_door_and_raises_its_alerts(stocked, inside, island):
    stocked.stop()
    lists = stocked.root / "allowlists/default.toml"
    lists.write_text('tripwires = ["pypi:answers"]\n' + lists.read_text())
    stocked.configure('metrics.listen = "127.0.0.1:7001"')
    stocked.serve(on=island)
    job = {"job_name": "door", "static_configs": [{"targets": ["127.0.0.1:7001"]}]}
    every_second = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config = {"global": every_second, "rule_files": [str(RULES)], "scrape_configs": [job]}
    flags = [f"--config.file={inside.write('prometheus.json', json.dumps(config))}", "--storage.tsdb.path=data"]

    def query(expression):
        url = "http://127.0.0.1:7002/api/v1/query"
        answer = inside.run("curl", "--fail", "--data-urlencode", f"query={expression}", url, code=None)
        return [] if answer.code else answer.json()["data"]["result"]

    with inside.start("prometheus", *flags, "--web.listen-address=127.0.0.1:7002") as prometheus:
        prometheus.wait_until("the door is scraped", lambda: query("door_ready == 1"))
        # The fleet's test looks for the rest.
        selectors = set(re.findall(r"door_(?!fleet)\w+(?:\{.*?\})?", RULES.read_text()))
        assert [selector for selector in selectors if not query(f"{selector}[1h]")] == []

        python = inside.venv()
        inside.pip(python, "install", "six")
        inside.pip(python, "install", "answers", code=1)
        allowed = len(stocked.requests(decision="allow"))
        eventually("the install is counted", lambda: query(f'door_requests_total{{decision="allow"}} == {allowed}'))
        firing = eventually("an alert fires", lambda: query('ALERTS{alertstate="firing"}'))
        assert [alert["metric"]["alertname"] for alert in firing] == ["DoorTripwire"]
