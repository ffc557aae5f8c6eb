"""Run a replay from start to end, and leave the cluster as it was, however it ends."""

from __future__ import annotations

import logging
import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from tailrace import __version__
from tailrace.pods.options import ReplayOptions
from tailrace.pods.replaying.client import Client, ClusterError
from tailrace.pods.replaying.experiment import load_experiment
from tailrace.pods.replaying.player import Player
from tailrace.pods.replaying.report import write_replay_report
from tailrace.pods.replaying.results import Description, Results, replayed_pods
from tailrace.pods.replaying.testbed import Testbed
from tailrace.sdk import Summary, UsageError
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.atomic import atomic_folder
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.summary import counted, format_figure

log = logging.getLogger(__name__)


def run_replay(
    folder: Location, kubeconfig: Path, output: Location, options: ReplayOptions, meter: Meter
) -> Summary:
    if output.is_file():
        raise UsageError(f"{output}: the output must be a folder, and this is a file.")
    with closing(Client(kubeconfig, options.context, 2 * options.connections + 5)) as client:
        testbed = Testbed(client, load_experiment(folder, options.scheduler_name), options)
        testbed.check()
        _announce(testbed)
        # Opened first, so that a folder that cannot be written is found before the experiment and not after.
        with atomic_folder(output) as temporary:
            player = Player(testbed, meter)
            interruption, failed_removal = _play_and_clear(testbed, player)
            error = failed_removal or interruption
            if error and not any(record.node for record in player.records):
                raise error
            summary = _save(_measure(testbed, player, interruption is None), temporary, output.name)
    if error:
        log.warning("the results so far are in %s.", output)
        raise error
    return summary


def _announce(testbed: Testbed) -> None:
    pods, speedup = testbed.experiment.pods, testbed.options.speedup
    least = max(pod.arrival + (0 if math.isnan(pod.running) else pod.running) for pod in pods) / speedup
    what = (
        f"{counted(len(pods), 'pods')} on {counted(len(testbed.nodes), 'nodes')} at {testbed.client.server}"
    )
    log.info(
        "Replaying %s. At a speedup of %g, that takes at least %s.",
        what,
        speedup,
        format_figure("seconds", least),
    )


def _play_and_clear(testbed: Testbed, player: Player) -> tuple[BaseException | None, ClusterError | None]:
    """Returns what ended the replay early, and what kept its objects from being removed."""
    interruption = None
    with _one_interruption() as ignore_signals:
        try:
            testbed.set_up()
            player.play()
            ignore_signals()
        except BaseException as error:
            ignore_signals()
            interruption = error
        try:
            testbed.clear()
        except ClusterError as error:
            return interruption, error
    return interruption, None


def _measure(testbed: Testbed, player: Player, is_complete: bool) -> Results:
    experiment = testbed.experiment
    node_gpus = {node["metadata"]["name"]: experiment.offered_gpus(node) for node in testbed.nodes}
    stopped = (
        [] if is_complete else ["the replay was stopped early, so these results cover only a part of it."]
    )
    description = Description(
        tailrace_version=__version__,
        folder=str(experiment.folder),
        server=testbed.client.server,
        schedulers=sorted(experiment.schedulers),
        options=testbed.options.model_dump(),
        is_complete=is_complete,
        nodes=len(node_gpus),
        gpus=sum(node_gpus.values()),
        warnings=[*stopped, *experiment.warnings, *testbed.warnings],
    )
    return Results.measure(description, replayed_pods(player.records, testbed.options.speedup), node_gpus)


def _save(results: Results, folder: Location, name: str) -> Summary:
    results.write(folder)
    about, placed = results.description, len(results.known("start_seconds"))
    left: dict[str, int] = {
        outcome: about.outcomes[outcome]
        for outcome in ("never_placed", "not_created")
        if outcome in about.outcomes
    }
    if removed := len(results.pods) - placed - sum(left.values()):
        left["removed_while_waiting"] = removed
    summary = Summary(
        "pods", len(results.pods), placed, left, about.figures, about.model_dump(), about.warnings
    )
    undrawn = write_replay_report(folder / "report.html", {name or "replay": results}, summary)
    return replace(summary, warnings=[*summary.warnings, *undrawn])


@contextmanager
def _one_interruption() -> Iterator[Callable[[], None]]:
    """Let one signal end the replay, and no later one cut short the removal of its objects.

    Yields a function after which even the first is ignored.
    """
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if is_main else ()
    before = {n: signal.getsignal(n) for n in numbers if signal.getsignal(n) not in (signal.SIG_IGN, None)}

    def ignore_signals() -> None:
        for number in before:
            signal.signal(number, lambda *_: log.info("Removing the replay's objects first."))

    def stop(number: int, frame: object) -> None:
        ignore_signals()
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    for number in before:
        signal.signal(number, stop)
    try:
        yield ignore_signals
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
