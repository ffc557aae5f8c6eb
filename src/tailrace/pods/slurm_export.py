"""Export a period's jobs, and the nodes, from a running Slurm."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from tailrace.sdk import Summary, TailraceError, UsageError
from tailrace.sdk.errors import one_line, shown
from tailrace.sdk.storage.atomic import atomic_folder, write_bytes
from tailrace.sdk.storage.locations import Location

_COLUMNS = "JobID,Cluster,User,Account,Partition,QOS,State,Submit,Start,Elapsed,Timelimit,End,AllocTRES"
#: With these, sacct selects jobs by the time at which they ended.
_FINAL_STATES = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,TO"
#: How far to look back for a job with GPUs, to tell a quiet period from a Slurm that records none.
_LOOK_BACK = timedelta(days=7)


def export(folder: Location, start: str | datetime, end: str | datetime, clusters: Sequence[str]) -> Summary:
    first, last = _instant(start), _instant(end)
    if first >= last:
        raise UsageError(
            f"the period's start, {first.isoformat()}, is not before its end, {last.isoformat()}."
        )
    chosen = [f"--clusters={','.join(clusters)}"] if clusters else []
    _refuse_private_jobs()
    nodes = _run("sinfo", "--all", "--Node", "--format=%N|%c|%m|%G", *chosen)
    jobs = _ended_jobs(first, last, chosen)
    if jobs and "gpu" in nodes and not _has_gpus(jobs) and _records_gpus(first, chosen):
        jobs = [job if job.endswith("|") else f"{job},gres/gpu=0" for job in jobs]
    with atomic_folder(folder) as temporary:
        write_bytes(temporary / "sacct.txt", "\n".join([_COLUMNS.replace(",", "|"), *jobs, ""]).encode())
        write_bytes(temporary / "sinfo.txt", nodes.encode())
    is_over = last <= datetime.now(UTC)
    warnings = (
        [] if is_over else ["the period is not over, so more jobs may yet end in it. Export it again then."]
    )
    return Summary("jobs", len(jobs), len(jobs), warnings=warnings)


def _instant(value: str | datetime) -> datetime:
    """A time with no offset is local, as it is for Slurm's own commands."""
    try:
        return (datetime.fromisoformat(value) if isinstance(value, str) else value).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UsageError(
            f"{shown(value)} is not a time such as 2026-03-01 or 2026-03-01T00:00:00+08:00."
        ) from None


def _ended_jobs(start: datetime, end: datetime, flags: list[str]) -> list[str]:
    # sacct includes both of its times, so a job that ends at midnight would be in two days.
    first, last = (f"{moment:%Y-%m-%dT%H:%M:%S}" for moment in (start, end))
    selection = ["--allusers", "--allocations", "--duplicates", f"--state={_FINAL_STATES}"]
    layout = ["--parsable2", "--noheader", "--noconvert", f"--format={_COLUMNS}"]
    rows = _run(
        "sacct", *selection, f"--starttime={first}", f"--endtime={last}", *layout, *flags
    ).splitlines()
    return [row for row in rows if row and first <= row.rsplit("|", 2)[-2] < last]


def _has_gpus(jobs: list[str]) -> bool:
    return any("gres/gpu" in job for job in jobs)


def _records_gpus(start: datetime, flags: list[str]) -> bool:
    """Whether Slurm recorded GPUs just before the period and still does, so that its jobs had none."""
    is_set = re.search(r"^AccountingStorageTRES.*gres/gpu", _run("scontrol", "show", "config"), re.MULTILINE)
    return bool(is_set) and _has_gpus(_ended_jobs(start - _LOOK_BACK, start, flags))


def _refuse_private_jobs() -> None:
    """Under PrivateData=jobs, sacct gives an ordinary user only their own jobs, and says nothing."""
    if os.getuid() == 0:
        return
    config = _run("sacctmgr", "show", "config")
    if re.search(r"^PrivateData.*jobs", config, re.MULTILINE):
        user = _run("id", "-un").strip()
        level = _run("sacctmgr", "--noheader", "--parsable2", "show", "user", user, "format=AdminLevel")
        is_slurm_user = re.search(rf"^SlurmUser.*\({os.getuid()}\)", config, re.MULTILINE)
        if not is_slurm_user and not re.search("Operator|Administrator", level):
            advice = (
                f"Run the export as root, or ask for: sacctmgr modify user {user} set AdminLevel=Operator"
            )
            raise TailraceError(
                f"this Slurm has PrivateData=jobs, so {user} cannot see others' jobs. {advice}"
            )


def _run(*command: str) -> str:
    # A user's own SINFO_PARTITION or SLURM_TIME_FORMAT would change what is listed, and how.
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("SACCT_", "SINFO_"))
    }
    environment |= {"TZ": "UTC", "SLURM_TIME_FORMAT": "standard"}
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, encoding="utf-8", errors="replace"
        )
    except FileNotFoundError:
        raise TailraceError(
            f"{command[0]} is not on PATH. Run the export where Slurm's commands work."
        ) from None
    # After some errors, such as one cluster that cannot be reached, they print a part and exit with 0.
    if done.returncode or re.search(rf"^{command[0]}: (?:error|fatal)", done.stderr, re.MULTILINE):
        cause = one_line(done.stderr.strip()[-500:] or f"exit status {done.returncode}")
        raise TailraceError(f"{command[0]} failed, so nothing was exported: {cause}")
    return done.stdout
