"""A fleet whose bucket, on a real MinIO, keeps everything under Object Lock.

MinIO checks the checksums that it is given, of whole files and of parts. Only the mock in tests/it demands them.
"""

import base64
import hashlib
import os
import shutil
import sys

from fleet import get
from support import Daemon, Project, free_port, listening, run, write

KEY_ID, SECRET = "door-test", "a-secret-for-this-test"
RETENTION = (
    "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule><DefaultRetention>"
    "<Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule></ObjectLockConfiguration>"
)


def put(url, header, body=""):
    signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY_ID}:{SECRET}"]
    headers = ["--header", header, "--header", f"x-amz-content-sha256: {hashlib.sha256(body.encode()).hexdigest()}"]
    run("curl", "--silent", "--fail-with-body", "--request", "PUT", *signing, *headers, "--data-binary", body, url)


def allow_a_file_of_two_parts(project, folder):
    write(folder / "weights", os.urandom(9 << 20))
    port = free_port()
    with Daemon(sys.executable, "-m", "http.server", "-b", "127.0.0.1", port, cwd=folder, log=folder / "log") as host:
        host.wait_until("the file is offered", lambda: listening(port))
        project.configure(f'upstream.file.trusted_hosts = ["127.0.0.1:{port}"]')
        project.door("allow", "--list", "large", f"file:http://127.0.0.1:{port}/weights")


def test_files_and_the_log_reach_a_locked_bucket(stock, tmp_path):
    host = f"127.0.0.1:{free_port()}"
    settings = {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    server = ["minio", "server", "--address", host, "--certs-dir", tmp_path / "certificates", tmp_path / "data"]
    with Daemon(*server, log=tmp_path / "minio.log", env=os.environ | settings) as minio:
        minio.wait_until("the bucket is up", lambda: get(host, "/minio/health/cluster").status == 200)
        put(f"http://{host}/door", "x-amz-bucket-object-lock-enabled: true")
        checksum = base64.b64encode(hashlib.md5(RETENTION.encode()).digest()).decode()
        put(f"http://{host}/door?object-lock=", f"Content-MD5: {checksum}", RETENTION)

        project = Project(shutil.copytree(stock, tmp_path / "project"))
        allow_a_file_of_two_parts(project, tmp_path / "files")
        project.write("secret", SECRET)
        project.configure(f"""
            [fleet]
            bucket = "s3://door"
            endpoint = "http://{host}"
            username = "{KEY_ID}"
            password_file = "secret"
        """)
        project.door("keys", "--out", ".door")
        assert project.door("store", "push", "--json").json()["pushed"] > 0
        assert project.door("store", "push", "--verify", "--json").json()["pushed"] == 0
        with project.serve() as door:
            door.wait_until("it serves", lambda: get(door.host, "/pypi/simple/six/").status == 200)
            project.door("lockdown", "on")
        key = project.door("audit", "key").stdout.strip()
        project.door("audit", "verify", "--strict", "--fleet", "--key", key)
