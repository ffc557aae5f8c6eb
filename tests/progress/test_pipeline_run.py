import math
import threading
from contextlib import suppress

import pytest

import tailrace
from tailrace.config.workspace import Workspace
from tailrace.progress import Counts, PipelineRun, views
from tailrace.progress.goal import Goal, WorkFailed
from tailrace.progress.pipeline_run import run_snapshot, shard_share
from tailrace.runner.run import new_record
from tailrace.sdk.errors import InputError, TailraceError, UsageError
from tailrace.sdk.meter import Meter
from tailrace.store.run_records import Heartbeat, Process, RunRecord, StageProgress, save_record

GIGABYTE = 1 << 30


def played(seconds, *, size=GIGABYTE, slots=2, pause=4, now=math.inf, metered=True, name="today"):
    """A run that starts at 0, as it is at `now`. `seconds` has each stage's shards' times."""
    stages, free = [], 0
    for stage, shards in seconds.items():
        workers, beats = [free + pause] * slots, []
        for number, length in enumerate(shards):
            start = min(workers)
            workers[workers.index(start)] = start + length
            if start <= now:
                age = min(now - start, length)
                beat = Heartbeat(stage=stage, shard=number, started=start, updated=start + age)
                beat.finished, beat.done = age == length, round(1000 * age / length)
                beat.total = 1000 if metered else None
                beats.append(beat)
        stages.append(StageProgress(name=stage, planned=len(shards) if free <= now else None, shards=beats))
        free = max(workers) if shards else free
    record = RunRecord(
        id=name, pipeline="genomics", partition="x", started=0, updated=0, input_bytes=size, stages=stages
    )
    if now >= free + 10:
        record.state, record.ended = "published", free + 10
    return record


def a_day_earlier(record):
    record = record.model_copy(deep=True)
    record.started, record.ended = record.started - 86400, record.ended - 86400
    for shard in (shard for stage in record.stages for shard in stage.shards):
        shard.started, shard.updated = shard.started - 86400, shard.updated - 86400
    return record


def snapshot_of(record, now, history=(), memory=None):
    return run_snapshot(record, record.stages, list(map(a_day_earlier, history)), now, memory)


def errors(seconds, history, **options):
    """Of the time left at each tenth of the run, as shares of its length."""
    length = played(seconds, **options).ended
    moments = [length * tenth / 10 for tenth in range(1, 10)]
    lefts = [snapshot_of(played(seconds, now=now, **options), now, history).eta_seconds for now in moments]
    return [abs(now + left - length) / length for now, left in zip(moments, lefts, strict=True)]


SHAPE = {"align": [300, 320, 280, 310], "sort": [40] * 6, "merge": [200]}


def scaled(factor):
    return {stage: [factor * length for length in shards] for stage, shards in SHAPE.items()}


@pytest.mark.parametrize("metered", [True, False])
@pytest.mark.parametrize("factor", [1, 3, 0.3])
def test_history_of_another_size_gives_the_time_left(factor, metered):
    history = [played(SHAPE, name="earlier")]

    assert max(errors(scaled(factor), history, size=round(factor * GIGABYTE), metered=metered)) < 0.1


def test_a_slow_day_corrects_its_history():
    history = [played(SHAPE, name="earlier")]

    assert sorted(errors(scaled(2), history))[4] < 0.1


def test_time_that_does_not_grow_with_the_input_is_learnt():
    history = [played(SHAPE, size=size * GIGABYTE, name=f"earlier {size}") for size in (1, 2, 4, 8)]

    assert max(errors(SHAPE, history, size=20 * GIGABYTE, metered=False)) < 0.1


def test_runs_that_went_another_way_or_were_far_smaller_are_no_guide():
    fastq = played(SHAPE, name="fastq")
    bam = played(SHAPE | {"align": []}, name="bam")
    tiny = played(scaled(0.01), size=1000, name="tiny")

    def left(*history):
        return snapshot_of(played(SHAPE, now=5, metered=False), 5, history).eta_seconds

    assert left(bam, tiny) is None
    assert left(bam, bam, fastq) == left(fastq) == pytest.approx(fastq.ended - 5, rel=0.05)


def test_without_history_a_shard_goes_by_its_own_pace():
    one_stage = {"count": [100] * 4}

    assert snapshot_of(played(one_stage, now=4.5), 4.5).eta_seconds is None
    assert snapshot_of(played(one_stage, now=154), 154).eta_seconds == pytest.approx(50, abs=4)


def test_a_first_run_goes_by_the_stages_weights():
    seconds, weights = {"count": [400], "write": [40]}, (10, 1)
    record = played(seconds, now=204)
    for stage, weight in zip(record.stages, weights, strict=True):
        stage.weight = weight

    snapshot = snapshot_of(record, 204)

    assert snapshot.eta_seconds == pytest.approx(played(seconds).ended - 204, rel=0.05)
    assert snapshot.share_done == pytest.approx(0.95 * 200 / 440)


def test_a_shard_that_counts_in_phases_does_not_start_its_bar_again():
    meter, shares = Meter(), []
    meter.plan_phases([3, 1], task=1, tasks=2)
    for total in (1000, 10):
        meter.start(total, "things")
        meter.advance(total // 2)
        counts = {"done": meter.done, "total": meter.total, "phase": meter.phase}
        shares.append(shard_share(Heartbeat(stage="sort", shard=0, started=0, updated=1, **counts)))

    assert shares == [0.5 + 1.5 / 8, 0.5 + 3.5 / 8]


@pytest.mark.parametrize("history", [[], [played(SHAPE)], [played(SHAPE | {"sort": []})]])
def test_the_share_only_rises_and_is_whole_only_at_the_end(history):
    end = round(played(SHAPE).ended)
    shares = [snapshot_of(played(SHAPE, now=now), now, history).share_done for now in range(0, end, 7)]

    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, pytest.approx(0.95))
    assert snapshot_of(played(SHAPE), end, history).share_done == 1


def after_compiling(record, seconds):
    """The same run, had its first shard begun by compiling for so long."""
    record = record.model_copy(deep=True)
    first = record.stages[0].shards[0]
    record.started -= seconds
    first.started, first.compiling = first.started - seconds, seconds
    return record


def test_there_is_no_estimate_while_a_shard_has_mostly_compiled():
    warm = played({"count": [10]}, now=7)

    assert snapshot_of(warm, 7).eta_seconds > 0
    assert snapshot_of(after_compiling(warm, 60), 7).eta_seconds is None


@pytest.mark.parametrize("now", [80, 150])
def test_compiling_time_does_not_count_as_a_shards_pace(now):
    warm = played({"count": [100], "write": [100]}, now=now)

    assert snapshot_of(after_compiling(warm, 60), now).eta_seconds == snapshot_of(warm, now).eta_seconds > 0


def test_nor_does_an_earlier_runs_compiling_time():
    earlier, today = played({"count": [10]}, name="earlier"), played({"count": [10]}, now=1)

    left = snapshot_of(today, 1, [after_compiling(earlier, 60)]).eta_seconds

    assert left == pytest.approx(snapshot_of(today, 1, [earlier]).eta_seconds)


def test_a_stage_with_no_shards_says_why():
    record = played({"sort": [1], "mark": [], "join": []})
    record.stages[1].if_empty = "done within sort"

    notes = [stage.note for stage in snapshot_of(record, 99).categories]

    assert notes == ["", "done within sort", "not needed for this input"]


def test_a_waiting_run_of_1_0_does_not_say_waiting_twice():
    stored = {"format_version": 1, "state": "waiting", "message": "waiting: no files."}
    record = RunRecord(id="x", pipeline="pods", partition="d", **stored)

    assert views.one_line(snapshot_of(record, 1)) == "pods d: waiting, no files."


def test_a_held_run_leads_with_its_figure_and_limit_until_it_is_approved(tmp_path, samples):
    (tmp_path / "tailrace.yaml").write_text("checks: {pods: [{figure: rows_out, max: 1}]}")
    with suppress(TailraceError):
        tailrace.run("pods", "d", input=samples / "pods" / "day-1", home=tmp_path)
    source = PipelineRun("pods", "d", home=tmp_path)

    with pytest.raises(WorkFailed, match=r"^pods d: [^;]*rows.out is [\d,]+.* 1\b") as failure:
        Goal().is_met(source.poll())
    assert "jobs failed" not in str(failure.value)

    tailrace.approve("pods", "d", home=tmp_path)
    assert Goal().is_met(source.poll())


def test_todays_pauses_between_stages_are_expected_again():
    quick = {"a": [1], "b": [1], "c": [1], "d": [1]}

    left = snapshot_of(played(quick, pause=60, now=183), 183).eta_seconds

    assert left == pytest.approx(60 + 1 + 60, abs=2)  # The last is the pause before publishing.


def test_a_shard_that_beats_but_does_not_move_is_a_stall():
    record, memory = played(SHAPE, now=100), {}
    snapshot_of(record, 100, memory=memory)
    for shard in record.stages[0].shards:
        shard.updated = 400

    with pytest.raises(WorkFailed, match="stalled, with no event for 5m 00s"):
        Goal(stall_seconds=200).is_met(snapshot_of(record, 400, memory=memory))


def test_a_real_run_is_followed_from_before_it_starts_to_its_end(tmp_path, samples):
    source, seen = PipelineRun("pods", "d", home=tmp_path), []

    class Watched(Meter):
        def start(self, *arguments):
            if threading.current_thread() is threading.main_thread():
                seen.append(source.poll())
            super().start(*arguments)

    assert source.poll().message == "no run has started"
    options = {"shards": 2}
    tailrace.run(
        "pods", "d", input=samples / "pods" / "day-1", options=options, home=tmp_path, meter=Watched()
    )

    assert {snapshot.state for snapshot in seen} == {"running"}
    assert seen[0].share_done == 0 < seen[len(seen) // 2].share_done < seen[-1].share_done < 1
    end = source.poll()
    assert (end.state, end.counts, end.eta_seconds) == ("completed", Counts(0, 0, 4, 0, 0, 4), 0)
    assert [stage.name for stage in end.categories] == ["check", "write"]

    seen.clear()
    source = PipelineRun("pods", "e", home=tmp_path)
    tailrace.run("pods", "e", input=samples / "pods" / "day-1", home=tmp_path, meter=Watched())
    assert seen[0].eta_seconds > 0  # From the catalog: no shard of this run had begun.


def test_a_failed_run_gives_its_cause(tmp_path):
    (tmp_path / "pods.csv").write_text("name,cpu_milli,memory_mib,num_gpu\na,lots,1,0\n")
    with pytest.raises(InputError) as raised:
        tailrace.run("pods", "d", input=tmp_path / "pods.csv", home=tmp_path)

    with pytest.raises(WorkFailed) as failure:
        Goal().is_met(PipelineRun("pods", "d", home=tmp_path).poll())

    assert str(raised.value).rstrip(".") in str(failure.value)


def test_which_run_of_a_partition_is_followed(tmp_path):
    workspace, source = Workspace(tmp_path), PipelineRun("pods", "d", home=tmp_path)

    def after(**fields):
        save_record(workspace, new_record("pods", "d", **fields))
        return source.poll().state

    assert after(state="skipped") == "waiting"
    assert after(process=Process.this().model_copy(update={"started": 0})) == "failed"  # It has died.
    assert after(state="unchanged") == "completed"
    assert after(state="skipped") == "completed"
    assert after(process=Process.this(), started=1) == "running"


@pytest.mark.parametrize(("pipeline", "partition"), [("pots", "d"), ("pods", "../words/d")])
def test_wrong_names_are_refused(tmp_path, pipeline, partition):
    with pytest.raises(UsageError):
        PipelineRun(pipeline, partition, home=tmp_path)
