"""The overview of 20 feeds of five years each, in a real Airflow, beside `tailrace status`."""

import json
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import httpx

import tailrace
from benchmarks import harness
from benchmarks.harness import TAILRACE, check_same
from tailrace.airflow.local.server import LocalAirflow
from tailrace.airflow.scheduling.airflow_home import USERNAME
from tailrace.config.workspace import Workspace
from tailrace.sdk.storage.locations import file_info
from tailrace.store.catalog import Catalog
from tailrace.store.ledger import Ledger

FEEDS = [f"feed{number:02}" for number in range(20)]
#: A browser asks for six things at once, and only for the cards in or near its window.
CONNECTIONS = CARDS_IN_VIEW = 6
PIPELINE = '''from tailrace.sdk import per_file


@per_file("*.txt", version=1)
def copy(file, output):
    """Copy text."""
    (output / file.name).write_text(text := file.read_text())
    return {"letters": len(text), "lines": text.count("\\n"), "words": len(text.split())}
'''


def prepare(home: Path, scale: float) -> None:
    (home / "pipelines").mkdir(exist_ok=True)
    (home / "pipelines" / "copy.py").write_text(PIPELINE)
    feeds = "".join(f"  {feed}: {{pipeline: copy}}\n" for feed in FEEDS)
    (home / "tailrace.yaml").write_text(f"upkeep_days: 0\nfeeds:\n{feeds}")
    days = [str(date.today() - timedelta(days=2 + n)) for n in range(round(1826 * scale))]
    for feed in (feed for feed in FEEDS if not (home / "published" / feed).exists()):
        (home / "landing" / feed / days[0]).mkdir(parents=True, exist_ok=True)
        (home / "landing" / feed / days[0] / "a.txt").write_text("one day\n")
        _copy_day(home, feed, Path(str(tailrace.run(feed, days[0], home=home).path)), days)


def _copy_day(home: Path, feed: str, dataset: Path, days: list[str]) -> None:
    """One day was really run. The others get its files and records under their own names, to save an hour."""
    published, landing, manifest = (
        home / "published" / feed,
        home / "landing" / feed,
        dataset / "manifest.json",
    )
    run_id, stamp = (made := json.loads(manifest.read_text()))["run_id"], made["inputs"][0]["stamp"]
    records = [
        manifest,
        published / ".ledgers" / f"{days[0]}.json",
        *(home / "state" / "runs" / feed).iterdir(),
    ]
    texts = {str(path.relative_to(home)): path.read_text() for path in records}
    for number, day in enumerate(days[1:]):
        (landing / day).mkdir()
        (landing / day / "a.txt").write_text("one day\n")
        names = {
            days[0]: day,
            run_id: f"{feed}-{number:012x}",
            stamp: file_info(landing / day / "a.txt").stamp,
        }

        def renamed(text: str, names: dict[str, str] = names) -> str:
            return re.sub("|".join(map(re.escape, names)), lambda found: names[found[0]], text)

        folder = published / ".versions" / day / renamed(dataset.name)
        folder.mkdir(parents=True)
        for output in made["outputs"]:
            os.link(dataset / output["path"], folder / output["path"])
        for path, text in texts.items():
            (home / renamed(path)).write_text(renamed(text))
        ledger = published / ".ledgers" / f"{day}.json"  # Its checksum covers the new names.
        ledger.write_bytes(Ledger.model_validate_json(ledger.read_bytes()).sealed())
        (published / day).symlink_to(folder.relative_to(published))


def _visit(http: httpx.Client, feeds: list[str]) -> tuple[float, list[str]]:
    """The seconds until the page and these cards have come, and the cards."""
    started = time.perf_counter()
    http.get("/tailrace/").raise_for_status()
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        cards = list(pool.map(lambda feed: http.get(f"/tailrace/pipelines/{feed}/summary").text, feeds))
    return time.perf_counter() - started, cards


def run(home: Path, scale: float) -> None:
    command = [*TAILRACE, "status", "--json", "--home", str(home)]
    if not (home / "catalog.db").exists():  # Daily use would have built it.
        subprocess.run(command, check=True, capture_output=True)
        Catalog(Workspace(home)).runs()
    started = time.perf_counter()
    listed = [json.loads(line) for line in subprocess.check_output(command).splitlines()]
    status_seconds = time.perf_counter() - started
    airflow = LocalAirflow(Workspace(home), port=0)
    with airflow.running() as api, httpx.Client(base_url=airflow.url, trust_env=False, timeout=300) as http:
        while list(api.runs("~", state=["queued", "running"])):  # Each DAG's first scheduled run.
            time.sleep(2)
        login = {"username": USERNAME, "password": airflow.home.password()}
        http.headers["Authorization"] = (
            "Bearer " + http.post("/auth/token", json=login).json()["access_token"]
        )
        http.get("/tailrace/pipelines/copy").raise_for_status()  # The server imports the pages.
        rows = {"First visit, with the cards in view": _visit(http, FEEDS[:CARDS_IN_VIEW])[0]}
        rows["Scrolling on through all 20 cards"], cards = _visit(http, FEEDS)
        rows["Again at once, with the cards in view"] = _visit(http, FEEDS[:CARDS_IN_VIEW])[0]
        rows["Again at once, with all 20 cards"] = _visit(http, FEEDS)[0]
        rows["The page's own refresh, every second or two"] = _visit(http, [])[0]
    for feed, card in zip(FEEDS, cards, strict=True):
        shown = {day: state for state, day in re.findall(r'class="(\w+)" data-day="([\d-]+)"', card)}
        states = {
            s["partition"]: s["state"] for s in listed if s["feed"] == feed and s["partition"] >= min(shown)
        }
        check_same(f"The days of {feed}", shown, states)
    print(f"\n**The overview of {len(listed):,} partitions in 20 feeds**\n\n| Request | Seconds |\n|---|--:|")
    for name, seconds in (rows | {"`tailrace status`, which looks at every day": status_seconds}).items():
        print(f"| {name} | {seconds:.2f} |")


if __name__ == "__main__":
    harness.main("overview", prepare, run, scales=[1])
