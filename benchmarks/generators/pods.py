"""Made-up GPU cluster traces in the layouts that Alibaba publishes, and in Slurm's.

The mix follows the v2023 trace in outline: most pods take one GPU or a share of one, a few take
several, and lifetimes run from seconds to days.
"""

import csv
from pathlib import Path

import numpy as np

DAY = 86400

# Model, GPUs, cores, GiB, share of the nodes.
NODE_KINDS = [
    ("G2", 8, 96, 384, 0.36),
    ("T4", 2, 104, 512, 0.28),
    ("P100", 2, 64, 256, 0.10),
    ("V100M32", 8, 96, 768, 0.08),
    ("V100M16", 4, 32, 128, 0.08),
    ("", 0, 64, 256, 0.10),
]
# GPUs, thousandths of each, share of the pods.
GPU_REQUESTS = [
    (0, 0, 0.13),
    *((1, milli, 0.055) for milli in (110, 230, 320, 460, 470, 650, 810)),
    (1, 1000, 0.45),
    (2, 1000, 0.015),
    (4, 1000, 0.01),
    (8, 1000, 0.01),
]
GPU_SPECS = ["T4", "G2", "P100|T4", "V100M16|V100M32", "G2|V100M32"]


def _choose(rng, table, count):
    """Rows of `table` at random, by the weight in each one's last cell."""
    weights = np.array([row[-1] for row in table])
    return [table[i][:-1] for i in rng.choice(len(table), count, p=weights / weights.sum())]


def _write(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))


def _arrivals(rng, count, days):
    """Seconds, in order, with a busy afternoon each day."""
    busy = rng.normal(0.6, 0.14, count) % 1
    time_of_day = np.where(rng.random(count) < 0.6, busy, rng.random(count))
    return np.sort(((rng.integers(0, days, count) + time_of_day) * DAY).astype(int))


def write_nodes(path: Path, count: int, seed: int = 0) -> None:
    models, gpus, cores, gib = zip(*_choose(np.random.default_rng(seed), NODE_KINDS, count), strict=True)
    columns = {
        "sn": [f"node-{i:04}" for i in range(count)],
        "cpu_milli": np.array(cores) * 1000,
        "memory_mib": np.array(gib) * 1024,
        "gpu": gpus,
        "model": models,
    }
    _write(path, columns)


def write_pods(path: Path, count: int, seed: int = 0, days: int = 1, choosy: float = 0.33) -> None:
    """A v2023 pod list. `choosy` is the share of the GPU pods that name their models."""
    rng = np.random.default_rng(seed)
    gpus, milli = map(np.array, zip(*_choose(rng, GPU_REQUESTS, count), strict=True))
    cpu = rng.choice([3152, 4000, 6000, 8000, 11400], count) * np.maximum(gpus, 1)
    specs = np.where(gpus > 2, "G2|V100M32", rng.choice(GPU_SPECS, count))
    phases = rng.choice(["Running", "Failed", "Pending", "Succeeded"], count, p=[0.63, 0.23, 0.11, 0.03])
    created = _arrivals(rng, count, days)
    scheduled = created + (rng.lognormal(1.5, 2, count) * np.maximum(gpus, 1)).astype(int).clip(max=DAY // 8)
    columns = {
        "name": [f"pod-{i:04}" for i in range(count)],
        "cpu_milli": cpu,
        "memory_mib": cpu * rng.choice([2, 3, 4], count),
        "num_gpu": gpus,
        "gpu_milli": milli,
        "gpu_spec": np.where((gpus > 0) & (rng.random(count) < choosy), specs, ""),
        "qos": rng.choice(["LS", "BE", "Burstable", "Guaranteed"], count, p=[0.56, 0.4, 0.03, 0.01]),
        "pod_phase": phases,
        "creation_time": created,
        "deletion_time": scheduled + rng.lognormal(8.6, 1.4, count).astype(int).clip(max=days * DAY // 2),
        "scheduled_time": np.where(phases == "Pending", "", scheduled.astype(str)),
    }
    _write(path, columns)


def write_dlrm(path: Path, count: int, seed: int = 0) -> None:
    """A v2025 list. Some instances were there before the trace began, and some outlast it."""
    rng = np.random.default_rng(seed)
    app = rng.integers(0, 12, count)
    gpus = app % 2
    cores, disk = np.where(gpus, 12, 48), rng.choice([170, 255, 640, 1171.8798828125], count)
    created = _arrivals(rng, count, 1).astype(float)
    scheduled = created + rng.integers(0, 90, count)
    deleted = scheduled + rng.lognormal(9.5, 1, count).round(1)
    is_old = rng.random(count) < 0.3
    columns = {"instance_sn": [f"instance_{i}" for i in range(count)]}
    columns |= {"role": np.where(gpus, "HN", "CN"), "app_name": [f"app_{i}" for i in app]}
    for name, request in {"cpu": cores, "gpu": gpus, "rdma": gpus * 24 + 1, "memory": cores * 2.5}.items():
        columns |= {f"{name}_request": request, f"{name}_limit": request}
    columns |= {
        "disk_request": disk,
        "disk_limit": np.ceil(disk / 100) * 100,
        "max_instance_per_node": np.array([-1, 1, 2, 8])[app % 4],
        "creation_time": np.where(is_old, "", created.astype(str)),
        "scheduled_time": np.where(is_old, "", scheduled.astype(str)),
        "deletion_time": np.where(deleted > DAY, "", deleted.round(1).astype(str)),
    }
    _write(path, columns)


def write_spot_jobs(path: Path, count: int, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    workers = rng.choice([1, 2, 4, 16], count, p=[0.75, 0.1, 0.1, 0.05])
    columns = {
        "job_name": range(1000, 1000 + count),
        "organization": rng.integers(0, 9, count),
        "gpu_model": np.where(
            workers > 2, "A100-SXM4-80GB", rng.choice(["A10", "H800"], count, p=[0.8, 0.2])
        ),
        "cpu_request": rng.choice([4, 8, 15], count),
        "gpu_request": np.where(workers > 1, 1, rng.choice([0.25, 0.5, 1], count)),
        "worker_num": workers,
        "submit_time": _arrivals(rng, count, 1),
        "duration": rng.lognormal(8.8, 1.1, count).astype(int).clip(max=DAY // 2),
        "job_type": rng.choice(["HP", "Spot"], count, p=[0.7, 0.3]),
    }
    _write(path, columns)


def write_spot_nodes(path: Path, count: int, seed: int = 0) -> None:
    kinds = [("A10", 1, 128, 0.5), ("A100-SXM4-80GB", 8, 128, 0.35), ("H800", 8, 192, 0.15)]
    models, gpus, cores = zip(*_choose(np.random.default_rng(seed), kinds, count), strict=True)
    _write(path, {"gpu_model": models, "gpu_capacity_num": gpus, "cpu_num": cores, "node_name": range(count)})


def write_sacct(path: Path, count: int, seed: int = 0, days: int = 1, steps: bool = True) -> None:
    """`count` rows as `sacct --parsable2` prints them: jobs of one to four nodes, and their batch steps."""
    rng = np.random.default_rng(seed)
    nodes = rng.choice([1, 2, 4], count, p=[0.93, 0.05, 0.02])
    gpus = np.where(nodes > 1, 8 * nodes, rng.choice([0, 1, 2, 4, 8], count, p=[0.1, 0.5, 0.2, 0.12, 0.08]))
    states = ["COMPLETED", "FAILED", "TIMEOUT", "CANCELLED by 1001", "RUNNING"]
    state = rng.choice(states, count, p=[0.7, 0.15, 0.05, 0.095, 0.005])
    is_step = (np.arange(count) % 2 == 1) & steps
    jobs = np.cumsum(~is_step) + 40_000
    submit = np.datetime64("2026-01-05T00:00:00") + _arrivals(rng, count, days)
    start = submit + rng.lognormal(2, 2, count).astype(int).clip(max=DAY // 8)
    end = start + rng.lognormal(8.2, 0.9, count).astype(int).clip(max=DAY // 2)
    rows = zip(
        *(column.tolist() for column in (jobs, is_step, rng.integers(0, 40, count), state, nodes, gpus)),
        *(np.datetime_as_string(times).tolist() for times in (submit, start, end)),
        strict=True,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        file.write("JobID|User|Account|Partition|QOS|State|Submit|Start|End|AllocTRES\n")
        for job, step, user, state, node_count, gpu_count, submitted, started, ended in rows:
            cores, gres = 8 * max(gpu_count, 1), f"gres/gpu:a100={gpu_count},gres/gpu={gpu_count},"
            tres = f"billing={cores},cpu={cores},{gres * bool(gpu_count)}mem={cores * 6}G,node={node_count}"
            if state.startswith("CANCELLED") and job % 2:
                started, tres = "None", ""
            who = f"{job}.batch||lab{user % 6}||" if step else f"{job}|u{user}|lab{user % 6}|gpu|normal"
            file.write(
                f"{who}|{state}|{submitted}|{started}|{'Unknown' if state == 'RUNNING' else ended}|{tres}\n"
            )


def write_sinfo(path: Path, count: int) -> None:
    rows = (f"gpu{number:03}|96|773000|gpu:a100:8(S:0-1)\n" for number in range(1, count + 1))
    path.write_text("NODELIST|CPUS|MEMORY|GRES\n" + "".join(rows))


def write_slurm_sample(folder: Path) -> None:
    """A day of a small Slurm cluster, which is full in the afternoon."""
    write_sacct(folder / "sacct.txt", 700, seed=4, steps=False)
    write_sinfo(folder / "sinfo.txt", 24)


def write_sample(folder: Path, day: int) -> None:
    """One cluster that gets busier and then grows. On day 3 a spot cluster joins it."""
    write_nodes(folder / "nodes.csv", 40 if day < 3 else 48, seed=1)
    write_pods(folder / "training.csv", 500 + 250 * day, seed=day)
    write_pods(folder / "inference.csv", 200 + 100 * day, seed=10 + day, choosy=0.6)
    if day == 3:
        write_spot_jobs(folder / "spot_jobs.csv", 200, seed=day)
        write_spot_nodes(folder / "spot_nodes.csv", 30, seed=day)
