import random
import textwrap

import pytest

from tailrace.genomics import GenomicsOptions
from tailrace.genomics.delivery.partition import Partition
from tailrace.genomics.pipeline import PIPELINE
from tailrace.sdk.direct import direct_job
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import find_files

FILES = ["a_R1.fq.gz", "a_R2.fq.gz", "run2/b.fastq", "c.bam"]
SHEET = "sample,fastq_1,fastq_2\n007,a_R1.fq.gz,a_R2.fq.gz\n007,run2/b.fastq,\nNA,c.bam,\n"


def partition_of(folder, names, sheet=None):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(names[name] if isinstance(names, dict) else "")
    if sheet:
        (folder / "samples.csv").write_bytes(sheet if isinstance(sheet, bytes) else sheet.encode())
    inputs = [file for file in find_files([folder]) if PIPELINE.recognises(file.name)]
    (folder / "genome.fa").write_text(">one\nACGT\n")
    with direct_job(GenomicsOptions(reference=str(folder / "genome.fa")), inputs, folder) as job:
        partition = Partition(job)
        partition.check()
        return partition


def lanes(partition):
    return {s.name: [[file.name for file in lane.files] for lane in s.lanes] for s in partition.samples}


@pytest.mark.parametrize(
    "expected",
    [
        {"x": [[f"x_S1_L00{lane}_R{mate}_001.fastq.gz" for mate in (1, 2)] for lane in (1, 2)]},
        {"SRR1": [["SRR1_1.fq", "SRR1_2.fq"]], "SRR2": [["SRR2.FASTQ"]]},
        {
            "rep_1": [["rep_1_R1.fq", "rep_1_R2.fq"]],
            "rep_2": [["rep_2.R1.trimmed.fq", "rep_2.R2.trimmed.fq"]],
        },
        {"mouse_R1": [["mouse_R1_R1.fq", "mouse_R1_R2.fq"]], "t-2": [["t-2.fq"]]},
        {"x": [["run1/x.bam"], ["run2/x_L002.cram"]], "x_1": [["x_1.sam.gz"]]},
        {"p_S1": [["p_S1.bam"]], "p_S2": [["p_S2.bam"]], "q": [["q_S3_R1_001.fq", "q_S3_R2_001.fq"]]},
        {"SRR3": [["SRR3.fastq"], ["SRR3_1.fastq", "SRR3_2.fastq"]]},
    ],
)
def test_the_usual_file_names_tell_samples_lanes_and_mates(tmp_path, expected):
    names = [name for sample in expected.values() for lane in sample for name in lane]
    assert lanes(partition_of(tmp_path, [*names, "x_S1_L001_I1_001.fastq.gz", "x.bam.bai"])) == expected


@pytest.mark.parametrize(
    ("names", "message"),
    [(["x_R2.fq", "y.bam"], "no file holds the first"), (["x.bam", "x.sam"], "seem to hold the same reads")],
)
def test_doubtful_names_are_refused(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        partition_of(tmp_path, names)


@pytest.mark.parametrize(
    "sheet",
    [
        SHEET,
        ("Run 12\r\n\r\n" + SHEET.replace(",", " ; ").replace("\n", "\r\n") + ";;\r\n").encode("utf-8-sig"),
        SHEET.replace(",", "\t").replace("sample\tfastq_1", "Sample ID\tFASTQ 1").encode("utf-16"),
        SHEET.replace("a_R", "C:\\data\\a_R").replace("run2/", "/mnt/old/run2/").replace(",\n", ",NA\n"),
    ],
)
def test_a_sample_sheet_as_people_save_it(tmp_path, sheet):
    partition = partition_of(tmp_path, [*FILES, "stray.bam"], sheet)
    assert lanes(partition) == {"007": [FILES[:2], FILES[2:3]], "NA": [FILES[3:]]}
    assert [(doubt.kind, "stray.bam" in doubt.message) for doubt in partition.doubts] == [
        ("unlisted-files", True)
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("NA,", "../x,", "line 4, column sample: '../x' cannot be a name"),
        ("c.bam", "/etc/passwd", "line 4: '/etc/passwd' is not among"),
        ("c.bam", "a_R1.fq.gz", "line 4: 'a_R1.fq.gz' is listed twice"),
        ("sample,", "who,", "no column sample"),
    ],
)
def test_a_bad_sample_sheet_is_refused_with_its_place(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        partition_of(tmp_path, FILES, SHEET.replace(old, new))


def test_undetermined_reads_and_a_samples_index_are_left_out_unless_a_sheet_lists_them(tmp_path):
    files = illumina("Undetermined_S0_L001") | pair("SRR1_1.fq", "SRR1_2.fq", "SRR1.{n}")
    files["SRR1_3.fq"] = "".join(f"@SRR1.{n}\nACGTACGT\n+\nIIIIIIII\n" for n in range(1, 21))
    partition = partition_of(tmp_path, files)
    assert lanes(partition) == {"SRR1": [["SRR1_1.fq", "SRR1_2.fq"]]}
    assert "Undetermined_S0" in partition.warnings[0] and "SRR1_3.fq" in partition.warnings[1]
    sheet = f"sample,r1,r2\nx,{','.join(mates('Undetermined_S0_L001'))}\n"
    assert list(lanes(partition_of(tmp_path, files, sheet))) == ["x"]


def test_the_sequencers_own_sheet_is_no_sample_sheet(tmp_path):
    assert lanes(partition_of(tmp_path, ["x.bam"], "\ufeff[Header],,\nDate,2026-01-31,\n")) == {
        "x": [["x.bam"]]
    }


def reads(title, length=40):
    rng = random.Random(title + str(length))
    return "".join(
        f"@{title.format(n=n)}\n{''.join(rng.choices('ACGT', k=length))}\n+\n{'I' * length}\n"
        for n in range(1, 21)
    )


def pair(first, second, title="M1:1:FC1:1:1101:{n}:7"):
    return {first: reads(title), second: reads(title, 41)}


def nanopore(number):
    return reads(f"{number:08x}-aaaa-4bbb-8ccc-{{n:012}} runid=0a")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("x_1P.fq", "x_2P.fq"),
        ("x_1.trimmed.fq", "x_2.trimmed.fq"),
        ("x_1_val_1.fq", "x_2_val_2.fq"),
        ("x_S3_L001_R1_001_val_1.fq", "x_S3_L001_R2_001_val_2.fq"),
        ("x_forward_paired.fq", "x_reverse_paired.fq"),
        ("x.read1.fq", "x.read2.fq"),
        ("x_1_sequence.fq", "x_2_sequence.fq"),
        ("x_R1.fq", "x_R3.fq"),
        ("x/R1.fq", "x/R2.fq"),
    ],
)
def test_mates_are_found_under_the_names_that_tools_give_them(tmp_path, first, second):
    partition = partition_of(tmp_path, pair(first, second))
    assert (lanes(partition), partition.warnings) == ({"x": [[first, second]]}, [])


ILLUMINA = "M1:1:FC1:1:1101:{n}:7"


def mates(stem):
    return [f"{stem}_R{mate}_001.fq" for mate in (1, 2)]


def illumina(stem, flowcell="FC1"):
    return pair(*mates(stem), f"M1:1:{flowcell}:{stem[-1]}:1101:{{n}}:{sum(stem.encode())}")


DELIVERIES = {
    "any names, where the titles number the mates": (
        {"x_b.fq": reads(ILLUMINA + " 1:N:0"), "x_a.fq": reads(ILLUMINA + " 2:N:0")},
        {"x": [["x_b.fq", "x_a.fq"]]},
        None,
    ),
    "any names": (pair("x_a.fq", "x_b.fq"), {"x": [["x_a.fq", "x_b.fq"]]}, None),
    "simulated samples": (
        pair("a.fq", "b.fq", "read{n}"),
        {"a": [["a.fq"]], "b": [["b.fq"]]},
        "may not be mates",
    ),
    "numbered samples whose reads all have the same names": (
        pair("s_1_1.fq", "s_1_2.fq", "r{n}") | pair("s_2_1.fq", "s_2_2.fq", "r{n}"),
        {"s_1": [["s_1_1.fq", "s_1_2.fq"]], "s_2": [["s_2_1.fq", "s_2_2.fq"]]},
        None,
    ),
    "three simulated samples": (
        {f"m_{n}.fq": reads("read{n}", 40 + n) for n in (1, 2, 3)},
        {f"m_{n}": [[f"m_{n}.fq"]] for n in (1, 2, 3)},
        "may not be mates",
    ),
    "names that only look like mates": (
        {
            f"{name}.fq": reads(f"M1:1:FC1:1:1101:{{n}}:{n}")
            for n, name in enumerate(["IL1R1", "IL1R2", "day-1", "day-2"])
        },
        {name: [[f"{name}.fq"]] for name in ("IL1R1", "IL1R2", "day-1", "day-2")},
        None,
    ),
    "a lane in two parts": (
        pair("x_S1_L001_R1_001.fq", "x_S1_L001_R2_001.fq")
        | pair("x_S1_L001_R1_002.fq", "x_S1_L001_R2_002.fq", "b:{n}"),
        {"x": [[f"x_S1_L001_R{mate}_00{n}.fq" for mate in (1, 2)] for n in (1, 2)]},
        None,
    ),
    "numbered samples of single reads": (
        {"m_1.fq": reads("SRR1.{n}"), "m_2.fq": reads("SRR2.{n}")},
        {"m_1": [["m_1.fq"]], "m_2": [["m_2.fq"]]},
        "hold different reads",
    ),
    "replicates called R1 and R2": (
        {"m_R1.fq": reads(ILLUMINA + " 1:N:0"), "m_R2.fq": reads(ILLUMINA + "9 1:N:0")},
        {"m_R1": [["m_R1.fq"]], "m_R2": [["m_R2.fq"]]},
        "hold different reads",
    ),
    "people after the mate's number": (
        pair("run_R1_ann.fq", "run_R2_ann.fq") | pair("run_R1_bob.fq", "run_R2_bob.fq", "b:{n}"),
        {f"run_{who}": [[f"run_R1_{who}.fq", f"run_R2_{who}.fq"]] for who in ("ann", "bob")},
        None,
    ),
    "a barcode read between the mates": (
        pair("SRR1_1.fq", "SRR1_3.fq", "SRR1.{n}") | {"SRR1_2.fq": reads("SRR1.{n}", 8)},
        {"SRR1": [["SRR1_1.fq", "SRR1_3.fq", "SRR1_2.fq"]]},
        None,
    ),
    "Trimmomatic's four files": (
        pair("x_1P.fq", "x_2P.fq") | {"x_1U.fq": reads(ILLUMINA + "1"), "x_2U.fq": reads(ILLUMINA + "2")},
        {"x": [["x_1P.fq", "x_2P.fq"], ["x_1U.fq"], ["x_2U.fq"]]},
        None,
    ),
    "one name under two of Illumina's sample numbers": (
        pair("x_S1_L001_R1_001.fq", "x_S1_L001_R2_001.fq")
        | pair("x_S2_L001_R1_001.fq", "x_S2_L001_R2_001.fq", ILLUMINA + "1"),
        {f"x_S{n}": [[f"x_S{n}_L001_R{mate}_001.fq" for mate in (1, 2)]] for n in (1, 2)},
        "different sample numbers",
    ),
    "guppy's files, which have one name in every barcode's folder": (
        {
            f"barcode0{b}/fastq_runid_0a0b0c0d0e_{n}_0.fq": nanopore(10 * b + n)
            for b in (1, 2)
            for n in (0, 1)
        },
        {f"barcode0{b}": [[f"barcode0{b}/fastq_runid_0a0b0c0d0e_{n}_0.fq" for n in (0, 1)]] for b in (1, 2)},
        None,
    ),
    "one barcode on two flowcells": (
        {f"FA{n}_pass_barcode01_0a0b0c0d_1.fq": nanopore(n) for n in (1, 2)},
        {f"FA{n}_barcode01": [[f"FA{n}_pass_barcode01_0a0b0c0d_1.fq"]] for n in (1, 2)},
        "in several runs",
    ),
    "two projects' controls on one lane": (
        illumina("A/control_S1_L001") | illumina("B/control_S2_L001"),
        {f"{p}_control": [mates(f"{p}/control_S{n}_L001")] for n, p in enumerate("AB", 1)},
        None,
    ),
    "one name in two folders, on two flowcells": (
        illumina("A/x_S1_L001") | illumina("B/x_S1_L001", "FC2"),
        {f"{p}_x_S1": [mates(f"{p}/x_S1_L001")] for p in "AB"},
        "lie in different folders",
    ),
    "a top-up in the folder of its flowcell": (
        illumina("260101_FC1/x_S1_L001") | illumina("260202_FC2/x_S7_L001", "FC2"),
        {"x": [mates("260101_FC1/x_S1_L001"), mates("260202_FC2/x_S7_L001")]},
        None,
    ),
    "a folder for each lane": (
        illumina("ds.a/x_S1_L001") | illumina("ds.b/x_S1_L002"),
        {"x": [mates("ds.a/x_S1_L001"), mates("ds.b/x_S1_L002")]},
        None,
    ),
    "a folder for each sample": (
        pair("ann/reads_1.fq", "ann/reads_2.fq", "a:{n}") | pair("bob/reads_1.fq", "bob/reads_2.fq", "b:{n}"),
        {who: [[f"{who}/reads_1.fq", f"{who}/reads_2.fq"]] for who in ("ann", "bob")},
        None,
    ),
    "larval stages, which are no lanes": (
        {"worm_L1.bam": "", "worm_L4.bam": ""},
        {name: [[f"{name}.bam"]] for name in ("worm_L1", "worm_L4")},
        "may not be a lane's number",
    ),
    "one file name, and two samples in the headers": (
        {"a/x.sam": "@RG\tID:1\tSM:ann\n", "b/x.sam": "@RG\tID:1\tSM:bob\n"},
        {"ann": [["a/x.sam"]], "bob": [["b/x.sam"]]},
        None,
    ),
    "two runs with one sample in the headers": (
        {"run1.sam": "@RG\tID:1\tSM:ann\n", "run2.sam": "@RG\tID:2\tSM:ann\n"},
        {"ann": [["run1.sam"], ["run2.sam"]]},
        None,
    ),
    "two tissues with the patient in the headers": (
        {"blood.sam": "@RG\tID:1\tSM:ann\n", "skin.sam": "@RG\tID:2\tSM:ann\n"},
        {"blood": [["blood.sam"]], "skin": [["skin.sam"]]},
        "have SM 'ann'",
    ),
    "a placeholder in the headers": (
        {"a.sam": "@RG\tID:1\tSM:sample\n", "b.sam": "@RG\tID:1\tSM:sample\n"},
        {"a": [["a.sam"]], "b": [["b.sam"]]},
        None,
    ),
    "a cell's barcode before a single read": (
        {"x_R1.fq": reads(ILLUMINA, 28), "x_R2.fq": reads(ILLUMINA, 90)},
        {"x": [["x_R2.fq", "x_R1.fq"]]},
        None,
    ),
    "a file of UMIs under its own name": (
        pair("x_R1.fq", "x_R2.fq") | {"x_UMI.fq": reads(ILLUMINA, 10)},
        {"x": [["x_R1.fq", "x_R2.fq", "x_UMI.fq"]]},
        None,
    ),
}


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_the_evidence_decides_and_a_guess_is_refused_with_a_sheet_that_keeps_files_apart(tmp_path, delivery):
    files, expected, cause = DELIVERIES[delivery]
    sheet = None
    if cause:
        with pytest.raises(InputError, match=cause) as refusal:
            partition_of(tmp_path, files)
        sheet = textwrap.indent(str(refusal.value).partition("\n")[2], "  ")  # As the terminal shows it.
    partition = partition_of(tmp_path, files, sheet)
    assert (lanes(partition), partition.warnings) == (expected, [])


@pytest.mark.parametrize(
    ("files", "sheet", "message"),
    [
        ({"x_1.fq": reads("SRR1.{n}"), "x_2.fq": reads("SRR1.{n}0")}, None, "read 1: .* out of step"),
        (
            pair("x_R1.fq", "x_R2.fq") | pair("x_R1_val_1.fq", "x_R2_val_2.fq"),
            None,
            "seem to hold the same reads",
        ),
        (pair("raw/x_1.fq", "raw/x_2.fq") | pair("cut/x_1.fq", "cut/x_2.fq"), None, "delivered twice"),
        (
            pair("a_1.fq", "a_2.fq") | pair("b_1.fq", "b_2.fq"),
            "sample,r1,r2\na,a_1.fq,a_2.fq\nb,b_1.fq,b_2.fq\n",
            "delivered twice",
        ),
        (
            illumina("x_S1_L001") | {"x_S1_L002_R1_001.fq": reads("M1:1:FC1:2:1101:{n}:7")},
            None,
            r"L002_R1_001.fq: .* \(R2\) is missing",
        ),
        (illumina("x_S1_L001") | {"y_S2_L001_R1_001.fq": reads(ILLUMINA)}, None, r"\(R2\) is missing"),
        ({"x.sam": "@RG\tID:1\tSM:ann\n@RG\tID:2\tSM:bob\n"}, None, "name 2 samples"),
        ({"x.sam": "@SQ\tSN:one\tLN:5\n"}, None, "'one' has 5 bases here, and 4 in the reference"),
        ({"x.sam": "@SQ\tSN:1\tLN:4\n"}, None, "has the contig '1', where the reference has 'one'"),
        (
            {f"x_L00{n}.sam": f"@SQ\tSN:one\tLN:4\n@SQ\tSN:decoy{n}\tLN:4\n" for n in (1, 2)},
            None,
            "'decoy2', where x_L001.sam has 'decoy1'",
        ),
        ({"x.sam": "@SQ\tSN:one\tLN:4\n", "t.bed": "1\t0\t3\n"}, None, "none of its contigs, such as '1'"),
        (
            {"x.sam": "@SQ\tSN:one\tLN:4\n", "t.bed": "one\t90\t99\n"},
            None,
            "starts at 90, but contig 'one' has 4",
        ),
        (["liver.bam", "LIVER.bam"], None, "differ only in case"),
        (["a.bam", "b.bam"], "sample,file\nliver,a.bam\nLIVER,b.bam\n", "differ only in case"),
        (["a.bam", "b.bam"], "patient,sample,bam\nann,n,a.bam\n,n,b.bam\n", "line 3, column patient"),
        ({"a.fq": reads("a{n}"), "b.fq": reads("b{n}")}, "sample,r1,r2\ns,a.fq,b.fq\n", "out of step"),
    ],
)
def test_a_delivery_that_would_mix_or_double_reads_is_refused(tmp_path, files, sheet, message):
    with pytest.raises(InputError, match=message):
        partition_of(tmp_path, files, sheet)


def test_the_preview_shows_samples_lanes_and_mates_with_no_reference(tmp_path):
    partition_of(
        tmp_path,
        pair("a_1.fq", "a_2.fq") | pair("b_1.fq", "b_2.fq", "b{n}"),
        "patient,sample,lane,fastq_1,fastq_2\np,n,L1,a_1.fq,a_2.fq\np,n,L2,b_1.fq,b_2.fq\n",
    )
    with direct_job(GenomicsOptions(), find_files([tmp_path])) as job:
        table, decisions = PIPELINE.preview(job)
    assert table.rows == [
        ["n", "n.FC1.1", "", "pairs", "a_1.fq", "a_2.fq"],
        ["n", "n.L2", "", "pairs", "b_1.fq", "b_2.fq"],
    ]
    assert decisions.rows[0] == ["a_1.fq", "ILLUMINA", "Phred+33", "none", "bwa", "by position"]
    assert "needs a reference" in decisions.note
