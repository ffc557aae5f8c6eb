"""A real Ceph on loopback: one monitor, one OSD that keeps its objects in memory, and the S3 gateway."""

import subprocess
import uuid
from contextlib import ExitStack, contextmanager, suppress

import httpx

from tailrace.airflow.local.processes import stop
from tailrace.airflow.local.server import free_port
from tests.cluster.compose import bare_environment, require
from tests.cluster.servers import wait_for

_CONFIGURATION = """\
[global]
fsid = {cluster}
mon host = {monitor}
public addr = 127.0.0.1
cluster addr = 127.0.0.1
auth cluster required = none
auth service required = none
auth client required = none
ms mon client mode = crc
admin socket =
run dir = {folder}
crash dir = {folder}
log file = {folder}/$name.log
mon cluster log file = {folder}/cluster.log
mon data = {folder}/monitor
mon data avail crit = 0
osd data = {folder}/osd
osd objectstore = memstore
memstore device bytes = 2147483648
osd pool default size = 1
osd pool default pg num = 8
osd pool default pgp num = 8
rgw data = {folder}
rgw thread pool size = 32
rgw frontends = beast endpoint=127.0.0.1:{port} {https}
"""


def https_gateway(compose):
    """The AWS settings that lead to the running gateway over HTTPS."""
    return {
        "AWS_ENDPOINT_URL": f"https://127.0.0.1:{compose.ports['ceph-https']}",
        "AWS_CA_BUNDLE": str(compose.folder / "ceph" / "certificate.pem"),
        "AWS_ACCESS_KEY_ID": compose.s3_keys[0],
        "AWS_SECRET_ACCESS_KEY": compose.s3_keys[1],
    }


@contextmanager
def ceph_gateway(compose):
    """Yields the gateway's port. `https_gateway` then gives its address for HTTPS."""
    require("monmaptool", "ceph-mon", "ceph", "ceph-osd", "radosgw-admin", "radosgw", "openssl")
    folder, cluster, port = compose.folder / "ceph", str(uuid.uuid4()), free_port()
    monitor = f"[v2:127.0.0.1:{free_port()}]"
    for name in ("monitor", "osd"):
        (folder / name).mkdir(parents=True)
    compose.ports["ceph-https"] = free_port()
    https = f"ssl_endpoint=127.0.0.1:{compose.ports['ceph-https']}"
    https += f" ssl_certificate={folder}/certificate.pem ssl_private_key={folder}/key.pem"
    settings = _CONFIGURATION.format(cluster=cluster, monitor=monitor, folder=folder, port=port, https=https)
    (folder / "ceph.conf").write_text(settings)
    environment = bare_environment() | {"CEPH_CONF": str(folder / "ceph.conf")}

    def run(*command):
        result = subprocess.run(
            command, env=environment, cwd=folder, capture_output=True, text=True, timeout=300
        )
        assert result.returncode == 0, result.stderr

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}", trust_env=False).is_success

    with ExitStack() as running:

        def start(*command):
            child = compose.start(command[0], [*command, "-f"], environment, parent_death_signal="KILL")
            # They are stopped in reverse order, since an OSD whose monitor has gone ignores SIGTERM.
            running.callback(stop, [child])
            return child

        subject = ["-subj", "/CN=ceph", "-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-keyout", "key.pem", "-out", "certificate.pem"]
        run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files)
        run("monmaptool", "--create", "--fsid", cluster, "--addv", "a", monitor, "monmap")
        run("ceph-mon", "-i", "a", "--mkfs", "--monmap", "monmap")
        start("ceph-mon", "-i", "a")
        run("ceph", "osd", "create")
        run("ceph-osd", "-i", "0", "--mkfs", "--no-mon-config")
        start("ceph-osd", "-i", "0")
        keys = [f"--access-key={compose.s3_keys[0]}", f"--secret={compose.s3_keys[1]}"]
        run("radosgw-admin", "user", "create", "--uid", "test", "--display-name", "test", *keys)
        wait_for(start("radosgw"), answers)
        yield port
