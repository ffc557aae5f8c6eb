"""A v2023 pod list through PyYAML's C emitter, as one stream of dicts and with no checks.

Usage: pods_pyyaml.py CSV YAML
"""

import csv
import sys

import yaml


def pod(row):
    metadata = {"name": row["name"], "namespace": "paib-gpu"}
    if row["num_gpu"] != "0":
        gpu = {"gpu-count": row["num_gpu"], "gpu-milli": row["gpu_milli"], "gpu-card-model": row["gpu_spec"]}
        metadata["annotations"] = {f"alibabacloud.com/{key}": value for key, value in gpu.items() if value}
    amounts = {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi"}
    resources = {"limits": amounts, "requests": dict(amounts)}
    container = {
        "name": "main",
        "image": "tensorflow:latest",
        "imagePullPolicy": "Always",
        "resources": resources,
    }
    spec = {"containers": [container], "dnsPolicy": "Default", "restartPolicy": "OnFailure"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def main(source, target):
    with open(source, newline="") as rows, open(target, "w") as file:
        yaml.dump_all(map(pod, csv.DictReader(rows)), file, Dumper=yaml.CSafeDumper)


if __name__ == "__main__":
    main(*sys.argv[1:])
