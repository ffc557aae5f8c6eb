"""Best-fit placement up to a load in plain NumPy, which scores every node afresh for each pod.

Usage: pods_plain_placement.py PODS NODES LOAD SEEDS. It prints the mean percent of GPUs that are allocated.
"""

import sys

import numpy as np
import pandas as pd


def allocated_percent(pods, nodes, load, seed):
    rng = np.random.default_rng(seed)
    nodes = nodes.iloc[rng.permutation(len(nodes))]
    cpu, memory, gpus = (nodes[name].to_numpy(copy=True) for name in ("cpu_milli", "memory_mib", "gpu"))
    free = np.where(np.arange(gpus.max()) < gpus[:, None], 1000, 0)
    largest_cpu, largest_gpus, capacity = cpu.max(), gpus.max() * 1000, gpus.sum() * 1000
    specs = {spec: nodes["model"].isin(spec.split("|")).to_numpy() for spec in pods["gpu_spec"].unique()} | {
        "": True
    }
    rows = list(pods[["cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "gpu_spec"]].itertuples(index=False))
    requested, order = 0, list(rng.permutation(len(rows)))
    while True:
        pod_cpu, pod_memory, count, milli, spec = rows[order.pop() if order else rng.integers(len(rows))]
        requested += count * milli
        if requested > load * capacity:
            return 100 * (1 - free.sum() / capacity)
        fits = (
            (cpu >= pod_cpu) & (memory >= pod_memory) & specs[spec] & ((free >= milli).sum(axis=1) >= count)
        )
        left = (cpu - pod_cpu) / largest_cpu + (free.sum(axis=1) - count * milli) / largest_gpus
        node = np.argmax(np.where(fits, (100 * (1 - left / 2)).astype(int), -1))
        if fits[node]:
            cpu[node] -= pod_cpu
            memory[node] -= pod_memory
            free[node, np.argsort(np.where(free[node] >= milli, free[node], 2000))[:count]] -= milli


if __name__ == "__main__":
    lists = [pd.read_csv(path, keep_default_na=False) for path in sys.argv[1:3]]
    print(np.mean([allocated_percent(*lists, float(sys.argv[3]), seed) for seed in range(int(sys.argv[4]))]))
