import gzip
import random

import pysam
import pytest

import tailrace
from tailrace import genomics
from tailrace.genomics import GenomicsOptions
from tailrace.genomics.aligner import programs
from tailrace.genomics.aligner.index import Indexes
from tailrace.genomics.aligner.programs import program_for
from tailrace.sdk.errors import InputError, UsageError
from tests.genomics.reads import CASES, header_lines, line, needs, run, sam_lines, write_bam

pytestmark = needs("bwa")
GROUP = r"@RG\tID:r.HXXK7DSXY.1"
ALIGNERS = [
    "bwa",
    pytest.param("minimap2", marks=needs("minimap2")),
    pytest.param("snap", marks=needs("snap-aligner")),
]


@pytest.fixture(scope="module")
def indexed(library, tmp_path_factory):
    """With a repeat, in which bwa's choice depends on a read's number."""
    fasta = tmp_path_factory.mktemp("indexed") / "genome.fa"
    text = (library / "genome.fa").read_text()
    fasta.write_text(text + ">repeat\n" + "".join(text.splitlines(keepends=True)[1:40]))
    run("bwa", "index", fasta)
    return fasta


def bwa_lines(fasta, *arguments):
    return [row for row in run("bwa", "mem", "-R", GROUP, fasta, *arguments).splitlines() if row[0] != "@"]


@pytest.mark.parametrize("names", [["r_1.fq", "r_2.fq.gz"], ["r_1.fq"]])
def test_alignments_equal_bwas(library, indexed, tmp_path, names):
    files = [library / name for name in names]
    options = GenomicsOptions(batch_bases=100_000, aligner_arguments="-Y -k 21")
    genomics.align(indexed, files, tmp_path / "out.bam", options)
    assert sam_lines(tmp_path / "out.bam") == bwa_lines(indexed, *files, "-K", 100_000, "-Y", "-k", 21)


def test_chunks_end_where_bwas_batches_do(library, indexed, tmp_path):
    # 334 pairs are the first to hold 100,000 bases, so three batches are 1,002 pairs.
    mates = [(library / "r_1.fq").read_bytes(), gzip.decompress((library / "r_2.fq.gz").read_bytes())]
    expected, parts = [], [tmp_path / "1.fq", tmp_path / "2.fq"]
    for lines in (slice(4008), slice(4008, None)):
        for part, text in zip(parts, mates, strict=True):
            part.write_bytes(b"".join(text.splitlines(keepends=True)[lines]))
        expected += bwa_lines(indexed, *parts, "-K", 100_000)
    genomics.convert([library / "r_1.fq", library / "r_2.fq.gz"], tmp_path / "r.agd")
    options = GenomicsOptions(batch_bases=100_000, chunk_batches=3)
    genomics.align(indexed, [tmp_path / "r.agd"], tmp_path / "out.agd", options)
    genomics.convert(tmp_path / "out.agd", tmp_path / "out.bam")
    assert sam_lines(tmp_path / "out.bam") == expected


def test_real_reads_align_as_with_bwa_and_the_index_is_cached(reference_data, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = reference_data / "genomics/ex1"
    files = [folder / "reads_1.fq.gz", folder / "reads_2.fq.gz"]
    genomics.align(folder / "ex1.fa", files, tmp_path / "out.bam", sample="r", read_group="r.HXXK7DSXY.1")
    (index,) = tmp_path.glob("cache/**/*.bwt")
    assert sam_lines(tmp_path / "out.bam") == bwa_lines(index.with_suffix(""), *files)
    built = index.stat().st_mtime_ns
    genomics.align(folder / "ex1.fa", files[:1], tmp_path / "out.bam")
    assert index.stat().st_mtime_ns == built


@pytest.mark.parametrize("aligner", ALIGNERS)
def test_lanes_of_fastq_give_the_same_files_whole_or_in_shards(
    library, indexed, tmp_path, run_pipeline, aligner
):
    landing = tmp_path / "a 'day' é"
    landing.mkdir()
    mates = [(library / "r_1.fq").read_text(), gzip.decompress((library / "r_2.fq.gz").read_bytes()).decode()]
    for lane, mate in ((1, 1), (1, 2), (2, 1), (2, 2)):
        text = mates[mate - 1].replace("HXXK7DSXY:1:", f"HXXK7DSXY:{lane}:")
        (landing / f"liver_S1_L00{lane}_R{mate}_001.fastq").write_text(text)
    (landing / "nothing.fq").touch()
    options = {"aligner": aligner, "reference": str(indexed), "batch_bases": 120_000, "chunk_batches": 2}
    options["accept"] = ["empty-sample", "unread-files"]
    whole, summary = run_pipeline(landing, threads=1, **options)
    sharded, _ = run_pipeline(landing, shards=3, threads=3, log_goodput=True, **options)

    assert (summary.figures["samples"], summary.figures["reads"]) == (2, 6000)
    assert summary.figures["duplicate_percent"] > 50
    assert "@RG\tID:liver.HXXK7DSXY.1\tSM:liver\tLB:liver\tPL:ILLUMINA\tPU:HXXK7DSXY.1" in header_lines(
        whole / "liver.bam"
    )
    for file in whole.iterdir():
        assert file.read_bytes() == (sharded / file.name).read_bytes(), file.name
    tails = [file.read_text().splitlines() for file in sorted(sharded.glob("goodput/align_tail_sort-0-*"))]
    assert {rows[0] for rows in tails} == {"id,time,ordinal,record_id,num_records"}
    assert [rows[1].split(",")[2:] for rows in tails] == [
        ["0", "liver", "1600"],
        ["1600", "liver", "1400"],
    ] * 2
    assert len(list(sharded.glob("goodput/pure_align_head_*"))) == len(
        list(sharded.glob("goodput/align_head_*"))
    )


def test_names_stay_text(library, indexed, tmp_path):
    name = "é $(touch x); -o 'y\""
    genomics.align(indexed, [library / "r_1.fq"], tmp_path / "out.bam", sample=name, read_group="a\\tb\tSM:c")
    assert f"@RG\tID:a/tb SM:c\tSM:{name}\tLB:{name}\tPL:ILLUMINA\tPU:HXXK7DSXY.1" in header_lines(
        tmp_path / "out.bam"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-Mo x", "sets bwa's -o itself"),
        ("-K5", "Use batch_bases"),
        ("-Z", "does not take"),
        ("'", "quotation"),
    ],
)
def test_bad_arguments_are_refused(library, indexed, tmp_path, arguments, message):
    with pytest.raises(UsageError, match=message):
        genomics.align(
            indexed, [library / "r_1.fq"], tmp_path / "o.bam", GenomicsOptions(aligner_arguments=arguments)
        )


def test_a_fault_late_in_the_reads_is_an_error_not_a_shorter_file(library, indexed, tmp_path):
    (tmp_path / "cut.fq").write_bytes((library / "r_1.fq").read_bytes()[:-200])
    with pytest.raises(InputError, match="line 5,997: the file is cut short"):
        genomics.align(indexed, [tmp_path / "cut.fq"], tmp_path / "out.bam")
    assert not (tmp_path / "out.bam").exists()


def test_without_bwa_the_message_says_how_to_install_it(library, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="apt install bwa"):
        genomics.align(library / "genome.fa", [library / "r_1.fq"], tmp_path / "out.bam")


FASTA = ">a one\nACGTTGCAAnnNGGCTAGCTAGGATRCGA\nTTGACCA\n>b\nGGGATTACAGATTACCA\n"


@pytest.mark.parametrize(
    ("text", "is_used"),
    [
        (FASTA, True),
        (FASTA.replace("\n", "\r\n").replace("GGGATT", "gggatt\n"), True),
        (FASTA.replace("GATTACCA", "GATTACCT"), False),
        (FASTA.replace("TTGACCA", "TTNACCA"), False),
        (FASTA.replace(">b", ">c"), False),
        (FASTA + ">spike\nACGTTGCA\n", False),
    ],
)
@pytest.mark.parametrize("flags", [[], ["-6"]])
def test_the_index_beside_a_reference_is_used_only_if_it_has_the_same_bases(tmp_path, text, is_used, flags):
    (fasta := tmp_path / "genome.fa").write_text(FASTA)
    run("bwa", "index", *flags, fasta)
    fasta.write_text(text)
    prefix = Indexes(fasta, tmp_path / "cache", tmp_path).prefix(program_for(GenomicsOptions()))
    assert (prefix.with_suffix(".bwt").resolve().parent == tmp_path) == is_used


def test_an_index_that_was_only_half_made_again_is_not_used(tmp_path):
    (fasta := tmp_path / "genome.fa").write_text(FASTA)
    run("bwa", "index", fasta)
    fasta.write_text(FASTA.replace("GATTACCA", "GATTACCC"))
    run("bwa", "fa2pac", "-f", fasta)
    Indexes(fasta, tmp_path / "cache", tmp_path).prefix(program_for(GenomicsOptions()))
    assert list(tmp_path.glob("cache/*/*.bwt"))


@pytest.mark.parametrize("name", ["genome.fa.alt", "genome.fa.64.alt"])
def test_an_alt_file_changes_mapping_qualities_and_so_makes_a_day_stale(library, tmp_path, name):
    genome = genome_of(library / "genome.fa")
    (fasta := tmp_path / "genome.fa").write_text(f">chr1\n{genome}\n>chr1_alt\n{genome[:3000]}\n")
    run("bwa", "index", "-6", fasta)
    (reads := tmp_path / "in/r.fq").parent.mkdir()
    reads.write_text(f"@r\n{genome[900:1000]}\n+\n{'I' * 100}\n")

    def mapping_qualities():
        tailrace.run("genomics", "day", input=reads.parent, home=tmp_path, options={"reference": str(fasta)})
        genomics.align(fasta, [reads], tmp_path / "direct.bam")
        files = tmp_path / "published/genomics/day/r.bam", tmp_path / "direct.bam"
        return [sam_lines(file)[0].split("\t")[4] for file in files]

    assert mapping_qualities() == ["0", "0"]
    (tmp_path / name).write_text("chr1_alt\t0\tchr1\t1\t60\t3000M\t*\t0\t0\t*\t*\n")
    assert mapping_qualities() == ["60", "60"]


@needs("snap-aligner")
def test_snap_gets_wider_positions_for_a_large_genome(library, tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "_SNAP_NARROW_BASES", 1000)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    options = GenomicsOptions(aligner="snap")
    summary = genomics.align(library / "genome.fa", [library / "r_1.fq"], tmp_path / "out.bam", options)
    assert summary.figures["mapped_percent"] > 90
    assert next(tmp_path.rglob("GenomeIndex")).read_text().split()[-1] == "5"


def test_a_sample_sheet_names_the_reads_of_an_unaligned_bam(indexed, tmp_path, run_pipeline):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "old.sam").write_text(
        "@RG\tID:g\tSM:old\tDS:model\nr\t4\t*\t0\t0\t*\t*\t0\t0\tACGT\tIIII\n"
    )
    (tmp_path / "in" / "samples.csv").write_text("sample,file,library\nliver,old.sam,prep\n")

    output, _ = run_pipeline(tmp_path / "in", reference=str(indexed), accept=["few-mapped"])

    assert "@RG\tID:g\tSM:liver\tDS:model\tLB:prep" in header_lines(output / "liver.bam")


@needs("minimap2")
def test_alignments_equal_minimap2s(library, indexed, tmp_path):
    files = [library / "r_1.fq", library / "r_2.fq.gz"]
    genomics.align(indexed, files, tmp_path / "out.bam", GenomicsOptions(aligner="minimap2"))
    (tmp_path / "expected.sam").write_text(run("minimap2", "-ax", "sr", "-R", GROUP, indexed, *files))
    assert sam_lines(tmp_path / "out.bam") == sam_lines(tmp_path / "expected.sam")


@needs("snap-aligner")
def test_alignments_equal_snaps_and_come_in_the_reads_order(library, indexed, tmp_path):
    genomics.convert([library / "r_1.fq", library / "r_2.fq.gz"], tmp_path / "once.fq")
    text = (tmp_path / "once.fq").read_text().replace("/1\n", "\n").replace("/2\n", "\n")
    (tmp_path / "r.fq").write_text("".join(text.replace("@A00123:45", f"@A{n}:45") for n in range(8)))
    genomics.align(
        indexed, [tmp_path / "r.fq"], tmp_path / "out.bam", GenomicsOptions(aligner="snap", threads=4)
    )
    run("snap-aligner", "index", indexed, tmp_path / "index")
    reads = ["-pairedInterleavedFastq", tmp_path / "r.fq"]
    run("snap-aligner", "paired", tmp_path / "index", *reads, "-t", 1, "-b-", "-o", tmp_path / "expected.sam")
    ours, theirs = (
        [row.split("\t")[:11] for row in sam_lines(tmp_path / n)] for n in ("out.bam", "expected.sam")
    )
    assert sorted(ours) == sorted(theirs)
    assert [f"@{row[0]}" for row in ours] == (tmp_path / "r.fq").read_text().splitlines()[::4]


def genome_of(fasta):
    return "".join(fasta.read_text().split(">")[1].splitlines()[1:])


@pytest.mark.parametrize("aligner", ALIGNERS)
def test_aligning_keeps_tags_read_groups_lone_mates_and_empty_reads(library, tmp_path, aligner):
    genome, turned = genome_of(library / "genome.fa"), str.maketrans("ACGT", "TGCA")

    def read(name, flag, start, length=100):
        bases = genome[start:][:length].translate(turned)[::-1] if flag & 0x80 else genome[start:][:length]
        tags = [f"RG:Z:{name[0]}", f"RX:Z:{name}{flag}", "NM:i:99", "XM:Z:ACGT", "pa:i:7"]
        return line(name, flag, "*", 0, "*", bases or "*", "I" * length or "*", *tags)

    lines = [read("a1", 77, 100), read("a1", 141, 300), read("b2", 141, 900), read("b3", 141 | 0x200, 1300)]
    lines += [read("b3", 77 | 0x200, 1100), read("a4", 77, 2000), read("a4", 141, 0, 0), read("a5", 4, 3000)]
    groups = ["@RG\tID:a\tSM:s\tLB:one", "@RG\tID:b\tSM:s\tLB:two"]
    source = write_bam(tmp_path / "in.bam", lines, {}, groups)
    summary = genomics.align(
        library / "genome.fa", [source], tmp_path / "out.bam", GenomicsOptions(aligner=aligner)
    )
    with pysam.AlignmentFile(str(tmp_path / "out.bam")) as file:
        found = list(file)
    assert [(r.get_tag("RX"), r.get_tag("RG"), r.flag & 0x2C1, r.query_length) for r in found] == [
        ("a177", "a", 0x41, 100),
        ("a1141", "a", 0x81, 100),
        ("b3589", "b", 0x241, 100),
        ("b3653", "b", 0x281, 100),
        ("a477", "a", 0x41, 100),
        ("a4141", "a", 0x81, 0),
        ("b2141", "b", 0, 100),
        ("a54", "a", 0, 100),
    ]
    placed = [(r.reference_start, r.get_tag("NM")) for r in found if not r.is_unmapped]
    assert placed == [(start, 0) for start in (100, 300, 1100, 1300, 2000, 900, 3000)]
    assert {(r.get_tag("XM"), r.get_tag("pa")) for r in found} == {("ACGT", 7)}
    assert set(groups) < set(header_lines(tmp_path / "out.bam"))
    assert summary.warnings == [f"{source}: 2 of its 8 reads have no mate, and were aligned as single reads."]


@needs("minimap2")
def test_long_reads_get_their_preset_and_keep_modifications_where_they_hold(library, tmp_path):
    genome, rng = genome_of(library / "genome.fa"), random.Random(1)
    bases = "".join(
        base
        for base in genome[:4000] + genome[12_000:14_000][::-1].translate(str.maketrans("ACGT", "TGCA"))
        if rng.random() > 0.03
    )
    title = "0a1b2c3d-aaaa-4bbb-8ccc-000000000000\tqs:f:12.5\tMM:Z:C+m?,0;\tML:B:C,200"
    (tmp_path / "r.fq").write_text(f"@{title}\n{bases}\n+\n{'5' * len(bases)}\n")
    arguments = library / "genome.fa", [tmp_path / "r.fq"], tmp_path / "out.bam"
    genomics.align(*arguments)
    header = "\n".join(header_lines(tmp_path / "out.bam"))
    assert "PL:ONT" in header and "CL:minimap2 -x map-ont" in header
    with pysam.AlignmentFile(str(tmp_path / "out.bam")) as file:
        assert [(r.flag, r.has_tag("ML"), r.get_tag("qs")) for r in file] == [
            (0, True, 12.5),
            (2064, False, 12.5),
        ]
    with pytest.raises(UsageError, match="these are long reads, and bwa is made for short ones"):
        genomics.align(*arguments, GenomicsOptions(aligner="bwa"))


@pytest.mark.parametrize("aligner", ALIGNERS)
def test_a_cached_index_that_has_changed_is_built_again(library, tmp_path, aligner):
    def largest_file():
        indexes = Indexes(library / "genome.fa", tmp_path / "cache", tmp_path)
        folder = indexes.prefix(program_for(GenomicsOptions(aligner=aligner))).parent
        return max(folder.iterdir(), key=lambda file: file.stat().st_size)

    file = largest_file()
    built = file.stat()
    assert largest_file().stat().st_ino == built.st_ino
    file.write_bytes(bytes(built.st_size))
    assert any(largest_file().read_bytes())


@pytest.mark.parametrize(("aligner", "arguments"), [("minimap2", "--zz"), ("snap", "-ZZ"), ("snap", "-so")])
def test_the_other_aligners_refuse_bad_arguments_too(library, tmp_path, aligner, arguments):
    options = GenomicsOptions(aligner=aligner, aligner_arguments=arguments)
    with pytest.raises(UsageError, match=f"{arguments}|not on PATH"):
        genomics.align(library / "genome.fa", [library / "r_1.fq"], tmp_path / "o.bam", options)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("mates-with-suffix", {"leaf": (24, 24)}),
        ("trim-galore-names", {"leaf": (24, 24)}),
        ("sra-read-ids", {"SRR77": (24, 24)}),
        ("nanopore-chunks", {"barcode03": (16, 0)}),
        ("provider-file-names", {"ERR55": (16, 16), "K9": (32, 32)}),
        ("two-patients-one-sample-name", {"donor1_normal": (20, 20), "donor2_normal": (20, 20)}),
    ],
)
def test_real_deliveries_give_each_person_one_file(run_pipeline, case, expected):
    _, summary = run_pipeline(CASES / case / "in", reference=str(CASES / case / "ref.fa"))
    counts = {s["name"]: (s["reads"], s["flagstat"]["paired"][0]) for s in summary.details["samples"]}
    assert counts == expected
    assert [warning for warning in summary.warnings if "a sample's index" not in warning] == []
