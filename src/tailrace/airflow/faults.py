"""Which faults Airflow retries."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from airflow.sdk.exceptions import AirflowFailException

from tailrace.sdk.errors import TailraceError, TransientError, printable

log = logging.getLogger(__name__)


@contextmanager
def reporting_faults() -> Iterator[None]:
    """Fail the task at once if another try would meet the same fault. Any other is retried."""
    try:
        yield
    except TransientError:
        raise
    except TailraceError as error:
        log.error("%s", printable(str(error)))
        raise AirflowFailException(str(error)) from error
