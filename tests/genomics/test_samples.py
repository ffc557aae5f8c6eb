import pytest

from tailrace.core.contract.direct import direct_job
from tailrace.core.errors import InputError
from tailrace.core.storage.locations import find_files
from tailrace.genomics import GenomicsOptions
from tailrace.genomics.delivery.partition import Partition
from tailrace.genomics.pipeline import PIPELINE

FILES = ["a_R1.fq.gz", "a_R2.fq.gz", "run2/b.fastq", "c.bam"]
SHEET = "sample,fastq_1,fastq_2\n007,a_R1.fq.gz,a_R2.fq.gz\n007,run2/b.fastq,\nNA,c.bam,\n"


def partition_of(folder, names, sheet=None):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    if sheet:
        (folder / "samples.csv").write_bytes(sheet if isinstance(sheet, bytes) else sheet.encode())
    inputs = [file for file in find_files([folder]) if PIPELINE.recognises(file.name)]
    with direct_job(GenomicsOptions(), inputs, folder) as job:
        return Partition(job)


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
        {"x": [["one/x.bam"], ["two/x_L002.cram"]], "x_1": [["x_1.sam.gz"]]},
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
    assert partition.warnings == ["stray.bam is not in the sample sheet, so it was not read."]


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


@pytest.mark.parametrize(
    ("names", "warnings"),
    [(["a/x.bam", "b/x.bam"], 1), (["worm_L1.bam", "worm_L4.bam"], 1), (["x_L001.bam", "x_L002.bam"], 0)],
)
def test_files_that_may_be_two_samples_are_joined_with_a_warning(tmp_path, names, warnings):
    assert ["are taken for one sample" in w for w in partition_of(tmp_path, names).warnings] == [
        True
    ] * warnings


def test_the_sequencers_own_sheet_is_no_sample_sheet(tmp_path):
    assert lanes(partition_of(tmp_path, ["x.bam"], "\ufeff[Header],,\nDate,2026-01-31,\n")) == {
        "x": [["x.bam"]]
    }
