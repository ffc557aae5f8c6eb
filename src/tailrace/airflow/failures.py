"""Which errors Airflow retries."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from airflow.sdk.exceptions import AirflowFailException

from tailrace.sdk.errors import TailraceError, TransientError, printable

log = logging.getLogger(__name__)


@contextmanager
def failing_at_once() -> Iterator[None]:
    """Fail the task at once if another try would meet the same error. Any other is retried."""
    try:
        yield
    except TransientError:
        raise
    except TailraceError as error:
        log.error("%s", printable(str(error)))
        raise AirflowFailException(str(error)) from error
