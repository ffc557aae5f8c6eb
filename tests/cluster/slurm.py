"""A real Slurm with accounting, in a network namespace of its own."""

import os
import shutil
import signal
import subprocess
from contextlib import ExitStack

import pytest

from tests.pods.control_plane import wait_for

PROGRAMS = [
    "unshare",
    "nsenter",
    "ip",
    "munged",
    "mariadbd",
    "mariadb",
    "slurmdbd",
    "slurmctld",
    "slurmd",
    "sacct",
    "sbatch",
]
_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
NODES = {"n1": "A100:4", "n2": "A100:4", "n3": "t4:2"}


def require_slurm():
    if missing := [program for program in PROGRAMS if not shutil.which(program, path=_PATH)]:
        pytest.skip(f"not on PATH: {', '.join(missing)}. .ci/run installs them")
    if subprocess.run(["unshare", "--net", "--uts", "true"], capture_output=True).returncode:
        pytest.skip("a network namespace of its own needs root")


def _kill_with_children(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)


class Slurm(ExitStack):
    """Leaving the `with` block ends every server that was started."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.environment = {"PATH": _PATH, "SLURM_CONF": str(folder / "slurm.conf")}
        self._socket = folder / "munge.sock"
        self._processes = {}

    def start(self):
        # Slurm finds no address for itself if the only one is 127.0.0.1.
        prepare = "ip link set lo up && ip addr add 10.9.9.9/32 dev lo && hostname localhost"
        holder = self._spawn(
            "namespace",
            ["unshare", "--net", "--uts", "sh", "-c", f"{prepare} && touch ready && exec cat"],
            stdin=subprocess.PIPE,
        )
        self._wait(lambda: (self.folder / "ready").exists(), "the namespace")
        self.inside = ["nsenter", f"--target={holder.pid}", "--net", "--uts"]
        self._write_settings(tracks_gpus=True)
        (self.folder / "munge.key").write_bytes(os.urandom(128))
        (self.folder / "munge.key").chmod(0o600)
        (self.folder / "db").mkdir()
        files = (f"--{name}-file={self.folder}/munge.{name}" for name in ("key", "pid", "seed"))
        self._serve("munged", "munged", "--foreground", "--force", f"--socket={self._socket}", *files)
        self._serve(
            "mariadbd",
            *("mariadbd", "--no-defaults", "--user=root", "--skip-grant-tables", "--bind-address=127.0.0.1"),
            *(f"--datadir={self.folder}/db", f"--socket={self.folder}/db.sock", "--innodb-log-file-size=8M"),
            "--innodb-flush-log-at-trx-commit=0",
        )
        self._wait(lambda: self._socket.exists() and (self.folder / "db.sock").exists(), "munge and MariaDB")
        self.start_accounting()
        self._start_cluster()

    def start_accounting(self, *settings):
        self.stop("slurmdbd")
        lines = [
            *(
                f"AuthInfo=socket={self._socket}",
                "DbdHost=localhost",
                "SlurmUser=root",
                f"PidFile={self.folder}/dbd.pid",
            ),
            *("StorageType=accounting_storage/mysql", "StorageHost=127.0.0.1", "StorageUser=root", *settings),
        ]
        (self.folder / "slurmdbd.conf").write_text("\n".join(lines) + "\n")
        (self.folder / "slurmdbd.conf").chmod(0o600)
        self._serve("slurmdbd", "slurmdbd", "-D")
        self._wait(lambda: self.run("sacctmgr", "list", "cluster", check=False), "slurmdbd")

    def stop_tracking_gpus(self):
        self.stop("slurmctld")
        self._write_settings(tracks_gpus=False)
        self._start_cluster()

    def _start_cluster(self):
        self._serve("slurmctld", "slurmctld", "-D")
        for node in NODES.keys() - self._processes.keys():
            self._serve(node, "slurmd", "-D", "-N", node)
        states = ("sinfo", "--all", "--Node", "--noheader", "--format=%t")
        self._wait(lambda: self.run(*states, check=False).split() == ["idle"] * len(NODES), "the nodes")

    def _write_settings(self, tracks_gpus):
        folder = self.folder
        lines = [
            *(
                "ClusterName=lab",
                "SlurmctldHost=localhost",
                "SlurmUser=root",
                "ReturnToService=2",
                "GresTypes=gpu",
            ),
            *(f"AuthInfo=socket={self._socket}", f"AccountingStoragePass={self._socket}"),
            *(f"StateSaveLocation={folder}/state", f"SlurmdSpoolDir={folder}/spool-%n"),
            *(f"SlurmctldPidFile={folder}/ctld.pid", f"SlurmdPidFile={folder}/%n.pid"),
            *("AccountingStorageType=accounting_storage/slurmdbd", "ProctrackType=proctrack/linuxproc"),
            *("TaskPlugin=task/none", "SelectType=select/cons_tres", "SelectTypeParameters=CR_Core_Memory"),
            *(
                "SlurmdParameters=config_overrides",
                "SchedulerParameters=batch_sched_delay=0",
                "DefMemPerCPU=100",
            ),
            "AccountingStorageTRES=gres/gpu,gres/gpu:A100,gres/gpu:t4" * tracks_gpus,
        ]
        gres = []
        for number, (node, gpus) in enumerate(NODES.items()):
            sizes = f"CPUs=16 RealMemory=64000 Gres=gpu:{gpus}"
            lines.append(f"NodeName={node} NodeHostname=localhost Port={7001 + number} {sizes}")
            model, count = gpus.split(":")
            gres.append(f"NodeName={node} Name=gpu Type={model} File={folder}/gpu[0-{int(count) - 1}]")
            (folder / f"spool-{node}").mkdir(exist_ok=True)
        lines += ["PartitionName=open Nodes=n1,n2 Default=YES", "PartitionName=hidden Nodes=n3 Hidden=YES"]
        for number in range(4):
            (folder / f"gpu{number}").touch()
        (folder / "slurm.conf").write_text("\n".join(lines) + "\n")
        (folder / "gres.conf").write_text("\n".join(gres) + "\n")

    def _serve(self, name, *command):
        self._spawn(name, [*self.inside, *command], stdin=subprocess.DEVNULL)

    def _spawn(self, name, command, stdin):
        log = self.enter_context((self.folder / f"{name}.log").open("ab"))
        process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.environment,
            stdin=stdin,
            stdout=log,
            stderr=log,
            process_group=0,
        )
        self._processes[name] = self.enter_context(process)
        self.callback(_kill_with_children, process)
        return process

    def stop(self, name):
        if process := self._processes.pop(name, None):
            process.terminate()
            process.wait()

    def _wait(self, condition, what):
        def check():
            for name, process in self._processes.items():
                assert process.poll() is None, (self.folder / f"{name}.log").read_text()[-2000:]
            return condition()

        return wait_for(check, f"{what}, whose logs are in {self.folder}", 60)

    def call(self, *command, **environment):
        return subprocess.run(
            [*self.inside, *map(str, command)],
            cwd=self.folder,
            env=self.environment | environment,
            capture_output=True,
            text=True,
        )

    def run(self, *command, check=True, **environment):
        result = self.call(*command, **environment)
        assert not (check and result.returncode), result.stderr
        return result.stdout

    def submit(self, *flags, script="true"):
        return int(self.run("sbatch", "--parsable", "--output=/dev/null", *flags, f"--wrap={script}"))

    def states(self):
        """Of every run that accounting knows."""
        return self.run("sacct", "-X", "--duplicates", "--starttime=2000-01-01", "--format=State%20").split()

    def sql(self, statement):
        client = ("mariadb", "--no-defaults", f"--socket={self.folder}/db.sock", "--skip-column-names")
        return self.run(*client, "slurm_acct_db", "-e", statement)
