"""SeaweedFS as an S3 server on loopback, with made-up keys."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from support import ENVIRONMENT, lacking

KEY, SECRET = "made-up-key", "made-up-secret"


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in held]


def start_server(weed, folder):
    """The process, and its ports by name."""
    identity = {
        "name": "tests",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.ip.bind": "127.0.0.1",
        "s3.port.iceberg": 0,
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 30,
        "volume.minFreeSpace": "10MiB",
    }
    command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
    with (folder / "log").open("w") as log:
        return subprocess.Popen(command, cwd=folder, stdout=log, stderr=log), ports


@contextmanager
def running(folder):
    """The server, which refuses writes for its first ten seconds. None where it is not installed."""
    weed = shutil.which("weed")
    if weed is None:
        yield None
        return
    server, ports = start_server(weed, folder)
    try:
        yield server, ports, folder
    finally:
        server.kill()
        server.wait()
        for port in ports.values():
            for left in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                left.unlink()


@contextmanager
def bucket_on(started):
    if started is None:
        lacking("SeaweedFS's `weed` is not installed")
    try:
        import s3fs
    except ImportError:
        lacking("s3fs is not installed")
    server, ports, folder = started
    (folder / "empty").touch()
    settings = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(folder / "empty"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "empty"),
    }
    with pytest.MonkeyPatch.context() as patch:
        # The developer's own account must be out of reach.
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
            patch.delitem(ENVIRONMENT, name, raising=False)
        for name, value in settings.items():
            patch.setenv(name, value)
            patch.setitem(ENVIRONMENT, name, value)
        wait_for_bucket(s3fs.S3FileSystem(skip_instance_cache=True), server, folder)
        yield "s3://trips"


def wait_for_bucket(system, server, folder):
    deadline = time.monotonic() + 90
    while True:
        try:
            system.makedirs("trips", exist_ok=True)
            system.pipe_file("trips/.ready", b"yes")
            return
        except Exception:
            if server.poll() is not None or time.monotonic() > deadline:
                pytest.fail((folder / "log").read_text()[-2000:])
            time.sleep(0.1)
