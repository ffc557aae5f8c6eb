"""What this machine can tell about the process behind a workflow. None always means that it cannot tell."""

from __future__ import annotations

import fcntl
import os
import socket
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from tailrace.sdk.storage.locations import Location

_LOCAL_DISKS = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay"}
_SHARED_WITH_LOCKS = {"nfs", "nfs4", "gpfs", "lustre", "ceph"}
_OPTIONS_THAT_KEEP_LOCKS_LOCAL = {"nolock", "local_lock=all", "local_lock=posix", "localflock", "noflock"}
#: Linux gives the PID namespace that sees every process this fixed number.
_FIRST_PID_NAMESPACE = "pid:[4026531836]"
_FLOCK = struct.Struct("hhqqi")  # Type, whence, start, length and owner.
_CLOCK_SKEW = 60


class Writer:
    """Looks for a process that has a log open for writing."""

    def __init__(self, program: str) -> None:
        self._program = program
        self._descriptor: Path | None = None  # The program's own.
        self._last_miss: tuple[int, bool | None] | None = None  # The log's time then, and the answer.

    @property
    def was_seen(self) -> bool:
        """Whether the workflow's own program was found. Others, such as `tee`, may let go while it runs."""
        return self._descriptor is not None

    def is_present(self, log: Location) -> bool | None:
        if not isinstance(log, Path) or sys.platform != "linux":
            return None
        file = log.stat()
        if self._descriptor and _writes(self._descriptor, file):
            return True
        if self._last_miss and self._last_miss[0] == file.st_mtime_ns:  # Spare the walk over all processes.
            return self._last_miss[1]
        found = [each for each in _descriptors_of_files(log.resolve().name) if _writes(each, file)]
        if own := [each for each in found if _is_program(int(each.parts[2]), self._program)]:
            self._descriptor = own[0]
        # The jobs of a workflow that was killed may live on, with the log that they inherited.
        if own or (found and not self.was_seen):
            return True
        self._last_miss = file.st_mtime_ns, None if _has_hidden_processes(file.st_uid) else False
        return self._last_miss[1]


def is_any_file_open(ending: str) -> bool:
    """Whether a process that we may look at has a file open whose name has this ending."""
    return any(_descriptors_of_files(ending))


def _descriptors_of_files(ending: str) -> Iterator[Path]:
    # psutil's `open_files` leaves out a file that a container sees under another path.
    for pid in psutil.pids():
        with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
            for descriptor in descriptors:
                with suppress(OSError):
                    if os.readlink(descriptor).endswith(ending):
                        yield Path(descriptor)


def _writes(descriptor: Path, file: os.stat_result) -> bool:
    try:
        return bool(descriptor.lstat().st_mode & stat.S_IWUSR) and os.path.samestat(descriptor.stat(), file)
    except OSError:
        return False


def _is_program(pid: int, program: str) -> bool:
    try:  # The name comes third in `python -m snakemake`.
        return program in map(os.path.basename, psutil.Process(pid).cmdline()[:3])
    except psutil.Error:
        return False


def _has_hidden_processes(owner: int) -> bool:
    """Whether another user may have a process here whose files we are not allowed to see."""
    if owner == os.geteuid():
        return False
    pids = psutil.pids()
    for pid in pids:
        try:
            if os.stat(f"/proc/{pid}").st_uid == owner:
                os.readlink(f"/proc/{pid}/cwd")
        except PermissionError:
            return True
        except OSError:
            continue
    return 1 not in pids  # The mount option `hidepid` hides other users' processes altogether.


def is_this_host(name: str) -> bool:
    """A name with no domain matches the same name in any domain."""
    ours, theirs = socket.gethostname().lower(), name.lower()
    return ours == theirs or ours.partition(".")[0] == theirs or ours == theirs.partition(".")[0]


def is_process_alive(pid: int, last_wrote_at: float) -> bool | None:
    """A process that began after the log's last write has only been given the same number."""
    try:
        process = psutil.Process(pid)
        is_the_same = process.create_time() < last_wrote_at + _CLOCK_SKEW
        return is_the_same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return None if psutil.pid_exists(pid) and 1 not in psutil.pids() else False


def is_locked(file: Path) -> bool | None:
    """Test a POSIX lock without taking it, which could make the workflow refuse to resume."""
    if sys.platform != "linux":
        return None
    try:
        with file.open("rb") as opened:
            answer = fcntl.fcntl(opened, fcntl.F_OFD_GETLK, _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0))
    except OSError:
        return None
    if _FLOCK.unpack(answer)[0] != fcntl.F_UNLCK:
        return True
    kind, options = _file_system(file)
    sees_all_locks = (
        kind in _LOCAL_DISKS | _SHARED_WITH_LOCKS and not options & _OPTIONS_THAT_KEEP_LOCKS_LOCAL
    )
    return False if sees_all_locks else None


def is_on_local_disk(path: Location) -> bool:
    return isinstance(path, Path) and _file_system(path)[0] in _LOCAL_DISKS


def was_written_here(log: Location) -> bool:
    """For a log that names no host: whether only a process that we can see may have written it."""
    if not isinstance(log, Path) or sys.platform != "linux" or not is_on_local_disk(log):
        return False
    file = log.stat()
    is_mirrored = file.st_ctime_ns != file.st_mtime_ns  # rsync sets a copy's time after it has written it.
    is_exported = any(mount.fstype == "nfsd" for mount in psutil.disk_partitions(all=True))
    is_in_container = os.readlink("/proc/self/ns/pid") != _FIRST_PID_NAMESPACE
    return not (is_mirrored or is_exported or is_in_container)


def _file_system(path: Path) -> tuple[str, set[str]]:
    """Its type and mount options."""
    path = path.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    if not mounts:
        return "", set()
    # Of two mounts in one place, the later one hides the earlier.
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint))
    return mount.fstype, set(mount.opts.split(","))
