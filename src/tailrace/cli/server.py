"""`tailrace up` and `tailrace demo`."""

import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer

import tailrace
from tailrace.sdk.cli import Home, print_rows, say, show_log
from tailrace.sdk.errors import TailraceError, printable

if TYPE_CHECKING:
    from tailrace.config.workspace import Workspace

Allow = Annotated[
    list[str] | None,
    typer.Option(metavar="DIR", help="Let trigger forms name paths in this folder. May be repeated."),
]


def up(
    home: Home = None,
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535, help="The UI's port.")] = 8080,
    allow: Allow = None,
) -> None:
    """Start Airflow on SQLite, for this machine only, and keep it running until Ctrl-C.

    \b
    Example:
      tailrace up --home ~/etl --allow /data/exports
    """
    from tailrace.airflow.local.server import LocalAirflow
    from tailrace.airflow.scheduling.airflow_home import USERNAME
    from tailrace.config.workspace import Workspace

    show_log()
    airflow = LocalAirflow(Workspace(home), port, allow or [])
    try:
        with airflow.running():
            # Anything but a terminal may be a log that others can read.
            password = airflow.home.password() if sys.stdout.isatty() else f"in {airflow.home.passwords}"
            lines = [
                f"Airflow is ready at {airflow.url}",
                f"  user:      {USERNAME}",
                f"  password:  {password}",
                f"  drop files in {airflow.workspace.landing}/<pipeline>/<date>/",
            ]
            print(printable("\n".join(lines)), flush=True)
            while True:
                airflow.keep_alive()
                time.sleep(1)
    except (KeyboardInterrupt, SystemExit):
        say("Stopped.")  # The usual way to end this command, so not a failure.


def demo(
    home: Home = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=65535, help="Airflow's port. Default: any free one.")
    ] = None,
) -> None:
    """Start Airflow, run every DAG on three days of samples, print the results and stop.

    \b
    Example:
      tailrace demo --home /tmp/tailrace-demo
    """
    from tailrace.airflow.local.demo import QUERY, has_chain, run_dags, set_up
    from tailrace.airflow.local.server import LocalAirflow
    from tailrace.airflow.scheduling.airflow_home import AirflowHome
    from tailrace.config.workspace import Workspace

    show_log()
    AirflowHome(Workspace(home).airflow_home).check_is_free()
    workspace = set_up(home)
    airflow = LocalAirflow(workspace, port or 0)
    with airflow.running() as client:
        say(f"Running the DAGs at {airflow.url}.")
        states = run_dags(client, workspace, airflow.keep_alive)
    problems = [
        f"{dag_id} {run_id}: {state}" for (dag_id, run_id), state in states.items() if state != "success"
    ]
    problems += _print_results(workspace)
    if problems:
        raise TailraceError(
            "\n  ".join([f"the demo failed. The logs are in {airflow.home.folder}/logs.", *problems])
        )
    if has_chain(workspace):
        print(f'\ntailrace query "{QUERY}"')
        answer = tailrace.query(QUERY, home=workspace.home)
        print_rows(list(answer.columns), answer.to_numpy().tolist())
    print(f"\nAll {len(states)} DAG runs succeeded. Each dataset in {workspace.published} has a report.html.")
    print(f"To see them in Airflow: {f'tailrace up --home {home}' if home else 'make up, or tailrace up'}")


def _print_results(workspace: "Workspace") -> list[str]:
    """Returns a line for each day that is not published."""
    from tailrace.airflow.local.demo import DAYS, demo_feeds
    from tailrace.plan.status import partition_states
    from tailrace.sdk.summary import format_value, label

    days = [
        day
        for name in demo_feeds(workspace)
        for day in partition_states(workspace, name, (DAYS[0], DAYS[-1]))
    ]
    rows = []
    for day in days:
        figures = list(day.manifest.figures.items())[:3] if day.manifest else []
        result = ", ".join(f"{label(name)} {format_value(value)}" for name, value in figures)
        rows.append([day.feed, day.partition, day.state, result])
    print_rows(["feed", "partition", "state", "result"], rows)
    return [f"{day.feed} {day.partition}: {day.detail}" for day in days if day.state != "published"]
