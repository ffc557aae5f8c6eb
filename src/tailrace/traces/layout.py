"""What each file of an input folder is, and where each file of a dataset goes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from tailrace.sdk import InputError, Job
from tailrace.sdk.compressed import COMPRESSED_ENDINGS
from tailrace.sdk.storage.locations import FileInfo, Location
from tailrace.traces.options import TraceOptions

#: A span's split is an index into SPLITS, and its label an index into TEST_STORES.
SPLITS = ("train", "val", "test", "unsplit")
TRAIN, VAL, TEST, UNSPLIT = range(4)
TEST_STORES = ("test", "test-drop", "test-latency")
NORMAL, DROP, LATENCY = range(3)
LABELS = ("normal", "drop", "latency")
STORES = ("train", "val", *TEST_STORES)

#: Traces are dealt into this many buckets by a hash of their id. A build shard takes a range of them.
BUCKETS = 4096

EXPECTS = "spans as CSV, parquet, or Jaeger, Zipkin or OpenTelemetry exports"

ID_MANAGER = "id_manager"
SERVICE_IDS, OPERATION_IDS, LATENCY_RANGES = "service_id.yml", "operation_id.yml", "latency_range.yml"
STATUS_IDS = "status_id.yml"
STORE_FILE = "_bytes.db"
ALL_SPANS = "all_spans.parquet"
SCORES, WORST = "scores.parquet", "worst.json"
SET_ASIDE = "set_aside"
#: The folder of a published dataset's SQL tables, and the task that counts all spans for them.
TABLES = "tables"

_ID_FILES = (SERVICE_IDS, OPERATION_IDS, LATENCY_RANGES, STATUS_IDS)
_SPAN_SUFFIXES = {".csv", ".tsv", ".parquet", ".pq", ".json", ".jsonl", ".ndjson"}
_COMPRESSED = "|".join(map(re.escape, COMPRESSED_ENDINGS))
#: What may follow the name of a file of spans, as a pattern.
ENDINGS = rf"(?:\.(?:txt|{'|'.join(suffix[1:] for suffix in _SPAN_SUFFIXES)}))?(?:{_COMPRESSED})?"
_OTHER_SUFFIXES = {".db", ".yml", ".yaml", ".md", ".html", ".pdf", ".png", ".svg", ".py", ".sh", ".ipynb"}
_SPLIT_NAME = re.compile(rf"(train|val|test)(?:[-_]\d+)*(?:/|{ENDINGS}$)", re.IGNORECASE)
_LABELS_NAME = re.compile(r"labels\.[^/]+", re.IGNORECASE)


@dataclass(frozen=True)
class Destination:
    """What a run writes, and what a direct command finds in its output folder."""

    #: The name to give each of STORES that is written.
    stores: Mapping[str, str] = field(default_factory=lambda: {store: store for store in STORES})
    earlier: Location | None = None  #: The id manager that is there already, whose ids are kept.
    in_place: bool = False  #: That id manager is also the input's.
    has_tables: bool = False  #: Whether the SQL tables are written, which only a workspace can query.
    has_report: bool = False  #: Whether the timeline and the commonest structures are found, for a report.
    scores_last: bool = False  #: In a merge: the last dataset alone fills the test stores.

    @property
    def keeps_stores(self) -> bool:
        """Whether stores of earlier runs stay, and go on needing their ids."""
        return len(self.stores) < len(STORES)


def store_path(root: Location, store: str) -> Location:
    return root / "processed" / store / STORE_FILE


def recognises(name: str) -> bool:
    """Span files are told by content, so a name only rules out what is surely something else."""
    path = PurePosixPath(name)
    if str(path.parent) == ID_MANAGER:
        return path.name in _ID_FILES
    if path.match(f"processed/*/{ALL_SPANS}"):  # The output folder may be the input's.
        return False
    return path.suffix.lower() not in _OTHER_SUFFIXES and not path.name.startswith(SET_ASIDE)


def is_named_as_spans(name: str) -> bool:
    return not _SPAN_SUFFIXES.isdisjoint(PurePosixPath(name.lower()).suffixes)


def is_side_file(name: str) -> bool:
    return name.startswith(f"{ID_MANAGER}/") or bool(_LABELS_NAME.fullmatch(name))


def assign_splits(files: Sequence[FileInfo]) -> dict[int, int]:
    """The split of each span file, by its index. Where any is named for a split, the others are strays."""
    names = {index: file.name for index, file in enumerate(files) if not is_side_file(file.name)}
    matches = {index: _SPLIT_NAME.match(name) for index, name in names.items()}
    named = {index: SPLITS.index(match[1].lower()) for index, match in matches.items() if match}
    return named or dict.fromkeys(names, UNSPLIT)


@dataclass(frozen=True)
class SideFiles:
    """The id manager's files by name, and the label files. Options come before files among the inputs."""

    id_manager: Mapping[str, Location]
    labels: Sequence[Location]

    @classmethod
    def of(cls, job: Job[TraceOptions]) -> SideFiles:
        if job.options.id_manager:
            found = {file.name: file.path for file in job.side_inputs[ID_MANAGER]}
        else:
            found = {f.path.name: f.path for f in job.inputs if f.name.startswith(f"{ID_MANAGER}/")}
        missing = [name for name in (SERVICE_IDS, OPERATION_IDS) if name not in found]
        if missing and (found or job.options.id_manager):
            folder = job.options.id_manager or next(iter(found.values())).parent
            raise InputError(folder, f"no {' or '.join(missing)} here. Give both id maps, or no id manager.")
        labels = job.side_inputs.get("labels") or [f for f in job.inputs if _LABELS_NAME.fullmatch(f.name)]
        return cls({name: found[name] for name in _ID_FILES if name in found}, [file.path for file in labels])
