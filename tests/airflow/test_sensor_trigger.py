import asyncio
import threading
import time
from dataclasses import asdict

from tests.progress.logs import COMPLETED


def test_a_slow_read_does_not_block_the_event_loop(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    monkeypatch.setenv("TAILRACE_HOME", str(tmp_path))
    from tailrace.airflow import triggers
    from tailrace.progress import MakeflowLog

    (tmp_path / "a.makeflowlog").write_text(COMPLETED)
    reading, loop_ran, poll = threading.Event(), threading.Event(), MakeflowLog.poll

    def held_poll(log, now=None):
        reading.set()
        assert loop_ran.wait(20), "the event loop stood still"
        return poll(log, now)

    monkeypatch.setattr(MakeflowLog, "poll", held_poll)
    # No triggerer is here to ask for XComs. tests/e2e/test_sensor.py has one.
    monkeypatch.setattr(triggers.execution_api, "pull_xcom", lambda *_: asyncio.sleep(0))
    trigger = triggers.ProgressTrigger(
        asdict(triggers.Wait(logs=["a.makeflowlog"])), {}, 1, 0, time.time() + 60
    )

    async def other_trigger():
        while not reading.is_set():
            await asyncio.sleep(0.01)
        loop_ran.set()

    async def both():
        return await asyncio.gather(anext(trigger.run()), other_trigger())

    assert asyncio.run(both())[0].payload["outcome"] == "done"
