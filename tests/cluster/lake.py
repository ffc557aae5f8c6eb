"""A workspace with everything in a bucket of its own, and its catalog on PostgreSQL."""

import subprocess
import sys

import pytest

import tailrace
from deploy.transfer import transfer
from tailrace.config.workspace import Workspace
from tailrace.sdk.storage.locations import list_files, locate
from tests.e2e.stack import SAMPLES

DAY = "2026-03-01"
LOCATIONS = ("landing", "work", "published", "cache", "state")
on_each_store = pytest.mark.parametrize("store", ["minio", "ceph"])


class Lake:
    def __init__(self, home, bucket, catalog):
        self.home, self.bucket, self.root = home, bucket, locate(f"s3://{bucket}")
        self.root.fs.mkdir(bucket)
        home.mkdir()
        settings = [f"{name}: s3://{bucket}/{name}" for name in LOCATIONS]
        (home / "tailrace.yaml").write_text("\n".join([*settings, f"catalog: {catalog}", ""]))
        self.workspace = Workspace(home)
        self.children = []

    def configure(self, text):
        with (self.home / "tailrace.yaml").open("a") as settings:
            settings.write(text)

    def land(self, pipeline, partition=DAY, sample="day-1"):
        folder = self.workspace.landing / pipeline / partition
        transfer(SAMPLES / pipeline / sample, folder)
        return folder

    def run(self, pipeline, partition=DAY, force=False, **options):
        return tailrace.run(pipeline, partition, force=force, options=options, home=self.home)

    def start(self, pipeline, *arguments, partition=DAY):
        """`tailrace run` as a process of its own."""
        command = [sys.executable, "-m", "tailrace", "run", pipeline, "--partition", partition, *arguments]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.children.append(subprocess.Popen([*command, "--home", self.home], **output))
        return self.children[-1]

    def current(self, pipeline, partition=DAY):
        return tailrace.path(pipeline, partition, home=self.home)

    def states(self):
        return {(row["pipeline"], row["partition"]): row["state"] for row in tailrace.status(home=self.home)}

    def keys(self, folder=""):
        return {file.name for file in list_files(self.root / folder)}

    def uploads(self):
        def listed(**prefix):
            page = self.root.fs.call_s3("list_multipart_uploads", Bucket=self.bucket, **prefix)
            return {upload["Key"] for upload in page.get("Uploads", [])}

        # Unless it is given a key, MinIO lists the uploads of every bucket.
        return {key for key in listed() if listed(Prefix=key)}


def kill(child):
    child.kill()
    child.communicate()
