"""A real S3 server of one's own, on loopback alone. MINIO names its program."""

import os
import secrets
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    def __init__(self, folder):
        self.folder, self.address = Path(folder).absolute(), f"127.0.0.1:{free_port()}"
        self.key, self.secret = "tester", f"secret-{secrets.token_hex(8)}"
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_ENDPOINT_URL_S3": f"http://{self.address}",
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_SESSION_TOKEN": "",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "FSSPEC_S3_ENDPOINT_URL": f"http://{self.address}",
            "no_proxy": "127.0.0.1",
        }

    def start(self):
        variables = {
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": self.key,
            "MINIO_ROOT_PASSWORD": self.secret,
            **dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off"),
        }
        (data := self.folder / "data").mkdir(parents=True, exist_ok=True)
        words = [os.environ["MINIO"], "server", data, "--quiet", "--address", self.address]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(words, env=variables, stdout=log, stderr=log)
        for _ in range(600):
            with suppress(OSError):
                ready = f"http://{self.address}/minio/health/cluster"
                build_opener(ProxyHandler({})).open(ready, timeout=5).close()
                break
            assert self.process.poll() is None, (self.folder / "log").read_text()
            time.sleep(0.1)
        listening = {each.laddr for each in psutil.Process(self.process.pid).net_connections()}
        # MinIO adds IPv6's loopback by itself.
        assert {address.ip for address in listening} <= {"127.0.0.1", "::1"}, listening

    def kill(self):
        self.process.kill()
        self.process.wait()

    def new_bucket(self):
        import s3fs

        name, endpoint = f"bucket-{secrets.token_hex(4)}", f"http://{self.address}"
        s3fs.S3FileSystem(key=self.key, secret=self.secret, endpoint_url=endpoint).mkdir(name)
        return f"s3://{name}"

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
