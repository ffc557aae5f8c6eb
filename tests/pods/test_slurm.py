"""Jobs from sacct, and nodes from sinfo, scontrol and the cluster option."""

import bz2
import csv
import io
import lzma
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace import pods
from tailrace.pods.readers.file_names import is_list
from tailrace.pods.readers.slurm import values
from tailrace.pods.readers.slurm.rows import rejoin_cells
from tailrace.sdk.errors import InputError, TailraceError, UsageError
from tests.pods.lists import AWKWARD, SACCT, SINFO, A, annotations, files, name, sizes

DELAY = "pod-complete.stage.kwok.x-k8s.io/delay"
ROWS = [line.split("|") for line in SACCT.splitlines()]


def joined(rows, separator="|"):
    return "".join(separator.join(row) + "\n" for row in rows)


def with_column(title, cell, position):
    return [[*row[:position], cell if number else title, *row[position:]] for number, row in enumerate(ROWS)]


def test_jobs_are_divided_over_their_nodes_and_other_rows_are_counted(convert):
    result = convert(SACCT, SINFO, target="kwok", times=True)
    first, _, running = result.pods

    assert sizes(result.pods) == {
        "job-101-0": (4, 16, 32768),
        "job-101-1": (4, 16, 32768),
        "job-103-0": (1, 4, 16384),
    }
    assert result.summary.set_aside == {"job_steps": 1, "never_started": 1}
    assert first["metadata"]["labels"].items() >= {"user": "ann", "partition": "gpu"}.items()
    assert annotations(first)[A + "gpu-card-model"] == "a100"
    assert annotations(first)[A + "creation-time"] == "2026-01-05T10:00:00Z"
    assert annotations(first)[DELAY] == f"{26 * 3600}s"
    assert not {DELAY, A + "deletion-time"} & set(annotations(running))


def _quoted_csv(quoting, delimiter=","):
    text = io.StringIO()
    csv.writer(text, quoting=quoting, delimiter=delimiter).writerows(ROWS)
    return text.getvalue()


VARIANTS = {
    "a bar at the end": joined([*row, ""] for row in ROWS),
    "reversed columns": joined(row[::-1] for row in ROWS),
    "unquoted commas": joined(ROWS, ","),
    "unquoted commas, reversed": joined((row[::-1] for row in ROWS), ","),
    "quoted commas": _quoted_csv(csv.QUOTE_MINIMAL),
    "quoted bars": _quoted_csv(csv.QUOTE_ALL, "|"),
    "tabs": joined(ROWS, "\t"),
    "a quote in a name": joined(with_column("JobName", '"best run', 1)),
    "a bar in a name": joined(with_column("JobName", "cat x|sort|", 1)),
    "a bar in the last name": joined(with_column("JobName", "a|b", 99)),
    "commas in a name": joined(with_column("JobName", "lr=0.1,bs=32,final", 1), ","),
    "a list of nodes": joined(with_column("NodeList", "gpu[01,03-04],fat1", 4), ","),
    "two lists of resources": joined(with_column("ReqTRES", "billing=1,cpu=1,mem=1M,node=1", 11), ","),
    "its own delimiter": joined(with_column("JobName", "a|b", 1), "^|^"),
    "a delimiter with no bar": joined(ROWS, "@").replace("\n", "\r\n"),
    "line breaks in the first cell": joined(with_column("Comment", "a\n\nb|c\n", 0)),
    "line breaks in a cell": joined(with_column("SubmitLine", "make data &&\n7|sort\n\ndone", 3)),
    "line breaks in the last cell": joined(with_column("SubmitLine", "make data |\nsort | uniq\n\n3", 99)),
    "line breaks and trailing spaces": joined(with_column("JobName", "a\nb", 3)).replace("\n", "  \n"),
    "two exports in one": SACCT + SACCT,
    "xz": lzma.compress(SACCT.encode()),
    "bzip2": bz2.compress(SACCT.replace("\n", "\r\n").encode()),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_other_spellings_of_an_export_give_the_same_pods(convert, variant):
    assert files(convert(VARIANTS[variant], times=True).folder) == files(convert(SACCT, times=True).folder)


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("NCPUS|NNodes|ReqMem", "4|1|4000Mc", [(0, 4, 16000)]),
        ("NCPUS|NNodes|ReqMem", "4|2|4Gn", [(0, 2, 4096)] * 2),
        ("NCPUS|NNodes|ReqMem", "4|2|1.50T", [(0, 2, 786432)] * 2),
        ("NCPUS|NNodes|ReqMem", "2K|1|2048K", [(0, 2048, 2)]),
        ("NCPUS|NNodes|ReqMem", "1|1|0?", [(0, 1, None)]),
        ("AllocTRES", "cpu=10,gres/gpu=4,mem=1001M,node=3", [(2, 4, 334), (1, 3, 334), (1, 3, 333)]),
        ("AllocTRES", "cpu=2,energy=77,gres/gpu:t4=1,gres/gpu:v100=2,mem=1G,node=1", [(3, 2, 1024)]),
        ("AllocTRES", "cpu=2,gres/gpumem=40G,gres/gpuutil=93,mem=1G,node=1", [(0, 2, 1024)]),
        (
            "ReqTRES|AllocTRES",
            "cpu=1,gres/gpu=1,mem=1G,node=1|cpu=8,gres/gpu=4,mem=8G,node=1",
            [(4, 8, 8192)],
        ),
        ("ReqTRES|AllocTRES", "cpu=1,gres/gpu=1,mem=1G,node=1|cpu=2,node=1", [(1, 2, 1024)]),
        ("AllocCPUS|NNodes|AllocGRES", "8|2|gpu:8", [(4, 4, None)] * 2),
        ("AllocCPUS|NNodes|ReqGRES", "8|2|gpu:k80:4", [(4, 4, None)] * 2),
        ("AllocCPUS|NNodes|ReqGRES", "8|2|PER_NODE:gpu:3", [(3, 4, None)] * 2),
    ],
)
def test_amounts(convert, header, row, expected):
    assert list(sizes(convert(f"JobID|{header}\n7|{row}\n").pods).values()) == expected


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.integers(1, 9), st.integers(0, 70), st.integers(1, 99), st.integers(1, 9999)), max_size=5
    )
)
def test_the_pods_add_up_to_the_job(convert, jobs):
    rows = (f"{n}|cpu={c},gres/gpu={g},mem={m}M,node={nodes}\n" for n, (nodes, g, c, m) in enumerate(jobs))

    found = sizes(convert("JobID|AllocTRES\n" + "".join(rows)).pods)

    for number, (nodes, *totals) in enumerate(jobs):
        parts = list(zip(*(found[f"job-{number}-{worker}"] for worker in range(nodes)), strict=True))
        assert list(map(sum, parts)) == pytest.approx(totals)
        assert all(max(amounts) - min(amounts) <= 1 for amounts in parts)


def test_arrays_heterogeneous_jobs_and_every_way_of_not_starting(convert):
    day = "2026-01-05T10:00:00"
    rows = [
        f"7_3|COMPLETED|{day}|{day}|cpu=1,node=1",
        f"7_3.extern|COMPLETED|{day}|{day}|cpu=1,node=1",
        "7_[4-9,12%2]|PENDING|Unknown|Unknown|",
        f"8+1|FAILED|{day}|{day}|cpu=1,node=1",
        f"8+1.0|FAILED|{day}|{day}|cpu=1,node=1",
        f"9|CANCELLED by 0|{day}|{day}|",
        f"10|PENDING|{day}|Unknown|",
    ]

    result = convert("JobID|State|Start|End|AllocTRES\n" + "\n".join(rows) + "\n")

    assert list(map(name, result.pods)) == ["job-7-3-0", "job-8-1-0"]
    assert result.summary.set_aside == {"job_steps": 2, "never_started": 3}


def test_a_job_in_two_exports_counts_once_and_a_requeued_one_twice(convert):
    rows = [
        "7|RUNNING|2026-01-05T10:00:00|Unknown|1",
        "7|REQUEUED|2026-01-05T10:00:00|2026-01-05T10:01:00|1",
        "7|COMPLETED|2026-01-05T11:00:00|2026-01-05T11:02:00|1",
        "7|RUNNING|2026-01-05T11:00:00|Unknown|1",
    ]

    result = convert("JobID|State|Start|End|NCPUS\n" + "\n".join(rows) + "\n", target="kwok")

    assert {name(pod): annotations(pod)[DELAY] for pod in result.pods} == {
        "job-7-0": "60s",
        "job-7-run-2-0": "120s",
    }
    assert result.summary.set_aside == {"listed_again": 2}
    assert "no column AllocTRES or ReqTRES, so no job has GPUs" in result.warnings


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Start|End|Elapsed", "2025-10-26T02:50:00|2025-10-26T02:10:00|00:20:00"),
        ("Start|End|ElapsedRaw", "2026-03-29T01:50:00|2026-03-29T03:10:00|1200"),
        ("Start|State|Elapsed", "2026-01-05T10:00:00|TIMEOUT|20:00"),
        ("Start|End", "1767607200|1767608400"),
    ],
    ids=["clocks go back", "clocks go forward", "no End", "Unix seconds"],
)
def test_running_times(convert, header, row):
    [pod] = convert(f"JobID|NCPUS|{header}\n7|1|{row}\n", target="kwok").pods

    assert annotations(pod)[DELAY] == "1200s"


def test_states_filter_and_odd_user_names_become_labels(convert):
    text = SACCT.replace("COMPLETED", "CANCELLED by 7").replace("ann", "_Ann Lee@lab")

    result = convert(text, phases="cancelled")

    assert {pod["metadata"]["labels"]["user"] for pod in result.pods} == {"Ann-Lee-lab"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SACCT.replace("|16G|", "|lots|"), "line 5, column ReqMem: 'lots' is not a size"),
        (SACCT.replace("mem=16G,node=1", "me+"), "line 5, column AllocTRES: .* is not a list of resources"),
        (SACCT.replace("103|", "sacct: error|"), "line 5, column JobID: .* is not a Slurm job id"),
        (
            SACCT.replace("|16G|cpu=4,gres/gpu=1,mem=16G,node=1", ""),
            "line 5, column AllocTRES: .* too few cells",
        ),
        (SACCT.replace("|bob|gpu|RUN", "|bob|x|gpu|RUN"), "line 5: the row has 13 cells"),
        ("JobID    AllocCPUS\n-------- ---------\n7        1\n", "sacct cuts long values off .* --parsable2"),
        ("JobID|State\n7|FAILED\n", "with no AllocTRES or NCPUS"),
        ('{"meta": {"slurm": {}}, "nodes": []}', "only that of sacct is read"),
        ('{"jobs": [], "errors": [{"error": "Access denied"}]}', "sacct reported an error"),
        ('{"jobs": [{"job_id": 7}]}', "job 1: not a job as in sacct --json"),
        (SACCT.partition("\n")[2], r"no header line \(--noheader\)"),
        (joined(row[1:] for row in ROWS), "with no column JobID"),
        (joined(with_column("JobName", "x", 99)) + "104|bob|gp", "line 6: the row has 3 cells"),
        (joined(with_column("JobName", "x", 99)) + "10", "line 6: the row has 1 cells"),
        (joined(with_column("JobName", "x", 1)).replace("|64G|", "\n"), "line 2: the row has"),
    ],
    ids=range(15),
)
def test_bad_exports_are_explained(convert, text, message):
    with pytest.raises(InputError, match=message):
        convert(text)


@pytest.mark.slow
def test_damaged_exports_give_pods_or_one_of_our_errors(convert):
    rng, converted = random.Random(0), 0
    cells = [*AWKWARD, "", "0", "9" * 30, "cpu=0", "node=0", "mem=9999999P", "gres/gpu:é=1", "1-0", "a[9-1]"]

    def damaged(text):
        header, *rows = (line.split("|") for line in text.splitlines())
        rng.choice(rows)[rng.randrange(len(header))] = rng.choice(cells)
        return joined([header, *rows])

    for _ in range(60):
        try:
            result = convert(
                *rng.choice([(damaged(SACCT), SINFO), (SACCT, damaged(SINFO))]), target="kwok", accept="all"
            )
        except TailraceError:
            continue
        converted += 1
        assert len(result.pods) == result.summary.figures["pods"]
    assert converted


@given(st.text("ab,=1[]", max_size=8), st.sampled_from("|,"))
def test_a_row_is_rejoined_whatever_the_jobs_name(job_name, separator):
    header = ["JobID", "JobName", "State", "ReqTRES", "AllocTRES", "NCPUS"]
    row = ["7_[1,3]", job_name, "FAILED", "cpu=1,node=1", "cpu=2,mem=1G,node=1", "2"]

    assert rejoin_cells(separator.join(row).split(separator), header, separator) == row


SCONTROL = """\
NodeName=gpu01 Arch=x86_64 CoresPerSocket=32
   CPUAlloc=0 CPUEfctv=64 CPUTot=66 CPULoad=0.01
   Gres=gpu:a100:4(S:0-1),mps:400
   OS=Linux 5.14.0 #1 SMP
   RealMemory=512000 AllocMem=0 FreeMem=500000
   State=IDLE Partitions=gpu,all

NodeName=gpu02 CPUTot=64 RealMemory=512000 CfgTRES=cpu=64,mem=500G,gres/gpu=4,gres/gpu:a100=4

NodeName=CPU_1 CPUTot=32
   Gres=(null)
   RealMemory=128000
   Reason=was RealMemory=1 [root@2026-01-01T00:00:00]
"""
LISTINGS = {
    "scontrol": SCONTROL,
    "scontrol --oneliner": SCONTROL.replace("\n   ", " ").replace("\n\n", "\n"),
    "spaces": SINFO.replace("|", "   "),
    "once for each partition": (
        "Mon Jan 05 10:00:00 2026\nHOSTNAMES PARTITION CPUS MEMORY GRES REASON\n"
        "gpu01 gpu* 64 512000 gpu:a100:4 none\ngpu01 all 64 512000 gpu:a100:4 none\n"
        "gpu02 gpu* 64 512000 gpu:a100:2(S:0,1),gpu:a100:2 bad fan\ncpu-1 all 32 128000 (null) none\n"
    ),
}


def test_nodes_from_sinfo(convert):
    first, _, plain = nodes = convert(SACCT, SINFO, target="kwok").nodes

    assert list(map(name, nodes)) == ["gpu01", "gpu02", "cpu-1"]
    offered = {"cpu": "64000m", "memory": "512000Mi", "nvidia.com/gpu": "4", "pods": "1001"}
    assert first["status"]["allocatable"] == offered
    assert first["metadata"]["labels"][A + "gpu-card-model"] == "a100"
    assert "nvidia.com/gpu" not in plain["status"]["allocatable"]


@pytest.mark.parametrize("listing", LISTINGS)
def test_other_listings_give_the_same_nodes(convert, listing):
    assert convert(SACCT, LISTINGS[listing]).nodes == convert(SACCT, SINFO).nodes


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        ("PARTITION AVAIL NODES STATE NODELIST\ngpu up 2 idle gpu[1-2]\n", "does not give the nodes' CPUs"),
        (SINFO.replace("|64|", "|64+|"), "line 2, CPUS: '64\\+' is only the least"),
        (SINFO.replace("gpu:a100:4(S:0-1)", "gpu:nvidia_a100-sxm4"), "line 2, GRES: .* looks cut short"),
        (SINFO.replace("01-02]", "01-"), "is not a list of nodes"),
        (SINFO.replace("[01-02]", "[1-999999][1-999999]"), "names over 1,000,000 nodes"),
        (SINFO.replace("gpu[01-02]", "n" * 20_000 + "[0-899999]"), "has a name of over 63 characters"),
        (SINFO.replace("|512000", ""), "line 2: the row has 3 cells"),
        (SINFO.replace("512000", "512.000"), "line 2, MEMORY: '512.000' is not a whole number"),
    ],
    ids=range(8),
)
def test_bad_listings_are_explained(convert, listing, message):
    with pytest.raises(InputError, match=message):
        convert(SACCT, listing)


def test_what_a_listing_leaves_in_doubt_is_pointed_out(convert):
    mixed = convert(
        SACCT, "NODELIST CPUS STATE GRES\nn1 8 drained gpu:t4:1,gpu:a100:2\n", accept="all"
    ).warnings

    assert "down or drained" in mixed and "it states no memory" in mixed
    assert (
        "no column GRES, so no node has GPUs"
        in convert(SACCT, "NODELIST CPUS\nn1 8\n", accept="all").warnings
    )


def test_host_lists():
    hosts = "r[1-2]n[09-10],x,y[7,9]"

    assert list(values.expand_hosts(hosts)) == ["r1n09", "r1n10", "r2n09", "r2n10", "x", "y7", "y9"]


def test_a_described_cluster(convert):
    result = convert(SACCT, cluster="2x gpus=8 cpu=96 memory=768G model=a100, 1 x cpu=8 memory=1T", load=1.5)

    nodes = result.documents("pods/cluster.yaml")
    assert list(map(name, nodes)) == ["node-0000", "node-0001", "node-0002"]
    assert nodes[1]["status"]["capacity"].items() >= {A + "gpu-count": "8", "memory": "786432Mi"}.items()
    assert result.summary.figures["gpus_in_nodes"] == 16
    assert 16 < result.summary.figures["gpus_requested"] <= 24


def test_a_cluster_without_the_jobs_model_is_pointed_out(convert):
    cluster = "2x gpus=8 cpu=96 memory=768G model=H100"

    assert (
        "No node has the GPU model 'a100'. The nodes' models are: 'H100'"
        in convert(SACCT, cluster=cluster, accept="unfit-pods").warnings
    )
    assert convert(SACCT, cluster=cluster, ignore_models=True).warnings == ""


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ("8 gpus", "is not a number of nodes and their shape"),
        ("2x gpus=8,cpu=96", "does not say how many cores"),
        ("2x gpu=8 cpu=9", "Did you mean gpus?"),
        ("2x cpu=9 memory=768", "with its unit"),
        ("2x cpu=9 memory=1T,1x cpu=9", "of every shape, or of none"),
        ("9999999x cpu=1", "at most 1,000,000 nodes"),
    ],
)
def test_a_bad_cluster_is_explained(cluster, message):
    with pytest.raises(UsageError, match=message):
        pods.PodsOptions.parse({"cluster": cluster})


def test_which_files_of_a_folder_are_lists():
    taken = ["a.psv", "sacct", "x/sacct-2026.01.05.txt.xz", "sinfo.out", "cluster_job_log", "philly.json.gz"]
    left = ["notes.txt", "meta.json", "run_sacct.sh", "sacct/README", "slurm-7.out", "sacct.yaml"]

    assert list(filter(is_list, taken + left)) == taken
