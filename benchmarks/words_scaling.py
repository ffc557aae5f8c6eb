"""The serial share of one large partition of words, from the records in its manifest.

It is the time of the whole process, less that of the stages with several shards. The usual size is 1 GB.
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks import harness
from benchmarks.words import DAY, prepare_corpus


def run(folder: Path, scale: float) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as home:
        command = ["run", "words", "--home", home, "--partition", DAY, "--input", folder / "corpus"]
        total = harness.measure("tailrace run words", [*harness.TAILRACE, *command])
        stages = json.loads(Path(home, "published/words", DAY, "manifest.json").read_text())["stages"]
    rows = [
        replace(total, name=stage["name"], seconds=stage["seconds"], note=f"{stage['shards']} shards")
        for stage in stages
    ]
    serial = total.seconds - sum(stage["seconds"] for stage in stages if stage["shards"] > 1)
    rows.append(replace(total, name="Serial", seconds=serial, note=f"{serial / total.seconds:.1%}"))
    harness.print_table(f"The stages of {scale:g} GB of text", [total, *rows])


if __name__ == "__main__":
    harness.main("words", prepare_corpus, run, scales=[10])
