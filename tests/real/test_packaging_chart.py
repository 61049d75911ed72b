"""The Helm chart, installed through a real API server. There is no node, so its pod runs under Docker."""

import json
import os
import tomllib

import pytest
from images import CONFINEMENT, Container
from support import DOOR, REPOSITORY, Island, Sandbox, run, write

CHART = REPOSITORY / "deploy/helm/door"
FLEET = ["--values", CHART.with_name("fleet.yaml")]
EVERYTHING = [
    *FLEET,
    *("--set", "tls.enabled=true,proxy.enabled=true,url=https://door.example:8417,secrets.environment=hooks"),
    *("--set", "networkPolicy.sandboxLabels.role=sandbox,storage.className=fast,service.clusterIP=10.96.0.17"),
    *("--set-string", 'config=fill_wait = "1s"\n[limits]\nconnections = 50000'),
    *("--set", "fleet.endpoint=https://127.0.0.1:9,fleet.sessionToken=true,fleet.caConfigMap=authorities"),
    *("--set", "listenAddress=::,secrets.files=upstream-secrets"),
    *("--set-string", 'fleet.config=close_after = "2m"'),
]
ROLE = ["--set", "fleet.identity.roleArn=arn:aws:iam::1:role/door,fleet.identity.stsEndpoint=http://127.0.0.1:9"]
AGENT = ["--set", "fleet.identity.credentialsUrl=http://127.0.0.1:9/key,fleet.identity.audience=agent.example"]
SERVER, TOKEN = "https://192.0.2.1:6443", "a-token-for-this-island"


class Cluster(Sandbox):
    def api(self, path, body=None, **options):
        sending = ["--header", "Content-Type: application/json", "--data", json.dumps(body)] if body else []
        trust = ["--cacert", "certificates/apiserver.crt", "--oauth2-bearer", TOKEN]
        return self.run("curl", "--silent", "--fail-with-body", *trust, *sending, SERVER + path, **options)

    def helm(self, *arguments):
        trust = ["--kube-apiserver", SERVER, "--kube-ca-file", "certificates/apiserver.crt", "--kube-token", TOKEN]
        return self.run("helm", *trust, *arguments)

    def install(self, namespace, *values):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.api("/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})
        self.api(f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": "default"}})
        self.helm("install", namespace, CHART, "--namespace", namespace, *values)

    def pod(self, namespace):
        """Has the server admit the pod that the StatefulSet's controller would make."""
        (replicas,) = self.api(f"/apis/apps/v1/namespaces/{namespace}/statefulsets").json()["items"]
        pod = replicas["spec"]["template"]
        pod["metadata"]["name"] = "door-0"
        pod["spec"]["volumes"].append({"name": "state", "persistentVolumeClaim": {"claimName": "state-door-0"}})
        return self.api(f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod).json()

    def policy(self, namespace, name):
        return self.api(f"/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies/{name}").json()["spec"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    root = tmp_path_factory.mktemp("cluster")
    with Island(root / "island.log") as island:
        cluster = Cluster(root, island)
        cluster.write("tokens.csv", f"{TOKEN},admin,admin,system:masters\n")
        cluster.run("openssl", "ecparam", "-genkey", "-noout", "-name", "prime256v1", "-out", "accounts.key")
        flags = """
            --etcd-servers=http://127.0.0.1:2379 --advertise-address=192.0.2.1 --cert-dir=certificates
            --token-auth-file=tokens.csv --service-cluster-ip-range=10.96.0.0/24 --service-account-issuer=test
            --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key --watch-cache=false
        """
        # On the island's tmpfs, since etcd gives up on a slow disk.
        with cluster.start("etcd", "--data-dir=/run/etcd") as etcd:
            etcd.wait_until("etcd is ready", lambda: "ready to serve client requests" in etcd.output())
            with cluster.start("kube-apiserver", *flags.split()) as server:
                server.wait_until("the API server is ready", lambda: cluster.api("/readyz", code=None).code == 0)
                cluster.api("/api/v1/namespaces", {"metadata": {"name": "sandboxes"}})
                yield cluster
                server.process.kill()


@pytest.mark.parametrize("values", [[], FLEET, EVERYTHING], ids=["default", "fleet", "everything"])
def test_helm_lint_passes(values):
    run("helm", "lint", "--strict", CHART, *values)


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        (["--set", "replicas=2"], "Set fleet.bucket"),
        (["--set", "fleet.bucket=s3://door"], "networkPolicy.egress"),
        (["--set", "tls.enabled=true"], "Set url"),
        (["--set", "networkPolicy.sandboxNamespace={sandboxes}"], "sandboxNamespace"),
        ([*FLEET, "--namespace", "sandboxes"], "must not share a namespace"),
        ([*FLEET, *ROLE, *AGENT], "Keep one of"),
        ([*FLEET, "--set", "fleet.identity.roleArn=a"], "Set fleet.identity.stsEndpoint"),
        (["--set", "listenAddress=localhost"], "listenAddress"),
        (["--set", "image.pullSecrets[0].secret=a"], "pullSecrets"),
        (["--set", "service.annotations.a=true"], "string"),
        (["--set", "nodeSelector.a=1"], "string"),
        (["--set", "networkPolicy.sandboxLabels.a=true"], "string"),
    ],
)
def test_values_that_would_not_work_are_refused(values, advice):
    assert advice in run("helm", "template", CHART, *values, code=1).stderr


def test_by_default_nothing_reaches_the_door_and_it_reaches_nothing(cluster):
    cluster.install("alone", "--set", "tls.enabled=true,tls.secret=certificate")
    assert cluster.pod("alone")["spec"]["automountServiceAccountToken"] is False
    policy = cluster.policy("alone", "alone-door")
    assert (policy["policyTypes"], policy.get("ingress"), policy.get("egress")) == (["Ingress", "Egress"], None, None)


def test_pull_secrets_are_names_or_references(cluster):
    cluster.install("pulling", "--set", "image.pullSecrets[0]=first,image.pullSecrets[1].name=second")
    assert cluster.pod("pulling")["spec"]["imagePullSecrets"] == [{"name": "first"}, {"name": "second"}]


@pytest.mark.parametrize(
    ("name", "values", "audience"), [("role", ROLE, "sts.amazonaws.com"), ("agent", AGENT, "agent.example")]
)
def test_workload_identity_takes_the_place_of_the_access_key(cluster, tmp_path, name, values, audience):
    cluster.install(name, *FLEET, *values)
    spec = cluster.pod(name)["spec"]
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    assert (spec["serviceAccountName"], spec["automountServiceAccountToken"]) == (f"{name}-door", False)
    token = volumes["identity"]["projected"]["sources"][0]["serviceAccountToken"]
    assert token["audience"] == audience
    assert "bucket" not in volumes

    # The door takes the table, and then misses the token where the pod would have it.
    (mount,) = (mount for mount in spec["containers"][0]["volumeMounts"] if mount["name"] == "identity")
    config = cluster.api(f"/api/v1/namespaces/{name}/configmaps/{name}-door").json()["data"]["door.toml"]
    write(tmp_path / "door.toml", config[config.index("[fleet]") :])
    assert f"{mount['mountPath']}/{token['path']}" in run(DOOR, "store", "push", cwd=tmp_path, code=2).stderr


def test_sandboxes_reach_only_the_door_and_the_door_only_its_bucket(cluster):
    cluster.install("door", *FLEET)
    of_door, of_sandboxes = cluster.policy("door", "door"), cluster.policy("sandboxes", "door-sandboxes")

    def ports(rules):
        return [{port["port"] for port in rule["ports"]} for rule in rules if rule.get("to") or rule.get("from")]

    assert (len(of_door["ingress"]), ports(of_door["ingress"])) == (2, [{8417}, {9417}])
    assert (len(of_door["egress"]), ports(of_door["egress"])) == (2, [{443}, {53}])
    assert of_door["podSelector"]["matchLabels"].items() <= cluster.pod("door")["metadata"]["labels"].items()
    door = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "door"}},
        "podSelector": of_door["podSelector"],
    }
    assert of_sandboxes == {
        "podSelector": {},
        "policyTypes": ["Ingress", "Egress"],
        "egress": [{"to": [door], "ports": [{"protocol": "TCP", "port": 8417}]}],
    }

    cluster.helm("uninstall", "door", "--namespace", "door")
    assert cluster.policy("sandboxes", "door-sandboxes") == of_sandboxes


def test_the_pod_starts_with_its_own_variables_and_mounts(cluster, door_image, tmp_path):
    cluster.install("full", *EVERYTHING)
    (spec,) = cluster.pod("full")["spec"]["containers"]
    config = cluster.api("/api/v1/namespaces/full/configmaps/full-door").json()["data"]["door.toml"]
    assert tomllib.loads(config)["limits"] == {"connections": 50000}
    write(tmp_path / "config/door.toml", config)
    write(tmp_path / "allowlists/default.toml", "")
    write(tmp_path / "bucket/access-key-id", "id")
    write(tmp_path / "bucket/secret-access-key", "secret")
    write(tmp_path / "bucket/session-token", "token")
    write(tmp_path / "files/password", "secret")
    run(DOOR, "keys", "--out", tmp_path / "keys")
    write(tmp_path / "bucket-ca/ca.crt", (tmp_path / "keys/ca.pem").read_text())
    assert {"token_file", "ca_file", "close_after"} <= tomllib.loads(config)["fleet"].keys()
    for path in tmp_path.rglob("*"):
        os.chown(path, 0, 65532)
        path.chmod(0o750 if path.is_dir() else 0o440)

    flags = ["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--network=none"]
    flags += [f"--env={variable['name']}={variable['value']}" for variable in spec["env"]]
    mounts = [mount for mount in spec["volumeMounts"] if mount["name"] != "state"]
    flags += [f"--volume={tmp_path / mount['name']}:{mount['mountPath']}:ro" for mount in mounts]
    with Container(door_image, *flags, arguments=spec["args"]) as container:
        status = container.exec("door", "status", "--json").json()
        assert set(status["gate"]["confinement"]) == CONFINEMENT
        listening = {int(status[name].rsplit(":", 1)[1]) for name in ("listen", "proxy", "metrics")}
        assert listening == {port["containerPort"] for port in spec["ports"]}
        assert all(status[name].startswith("[::]:") for name in ("listen", "proxy", "metrics"))
        assert [entry["name"] for entry in status["lists"]] == ["default"]
        container.exec("door", "store", "gc")
