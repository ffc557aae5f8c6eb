"""All that TensorFlow does: keys, permutations, partitions, and driving the stages with tf.data.

Record bytes stay out of tensors, since strings move several times more slowly there than in a kernel.
"""

from __future__ import annotations

import gc
import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tailrace.genomics.options import Order
from tailrace.genomics.records.batches import REVERSE, Records
from tailrace.genomics.sorter.keys import UNPLACED, name_words
from tailrace.sdk.arrays import Ints

R = TypeVar("R")

log = logging.getLogger(__name__)

_ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
}
_SWITCH_SECONDS = 0.0002
#: Keys are made for this many records at a time, which keeps the tensors in between small.
_KEY_ROWS = 1 << 16
_loading = threading.Lock()


def preload() -> None:
    """Start the import, which takes seconds, so that reading goes on meanwhile."""

    def load() -> None:
        with suppress(Exception):  # The thread that needs it will meet the same fault.
            _tensorflow()

    if "tensorflow" not in sys.modules and not _loading.locked():
        # TensorFlow's imports silence this warning themselves, but numba resets the filters as it runs.
        warnings.filterwarnings("ignore", module="urllib3")
        threading.Thread(target=load, name="tensorflow-import").start()


def is_loaded() -> bool:
    return _load.cache_info().currsize > 0


def _tensorflow() -> Any:
    with _loading:
        return _load()


@cache
def _load() -> Any:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # Importing holds the GIL. At the usual interval, the readers would wait 5 ms after every block.
    interval, was_collecting = sys.getswitchinterval(), gc.isenabled()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.disable()  # Otherwise the import keeps stopping to look for garbage among modules.
    try:
        import tensorflow as tf
    finally:
        sys.setswitchinterval(interval)
        if was_collecting:
            gc.enable()
    log.info("Ordering with TensorFlow %s on %s.", tf.__version__, _device_of(tf))
    return tf


def _device_of(tf: Any) -> str:
    return str(tf.argsort(tf.constant([1, 0], tf.int64)).device).rpartition("device:")[2]


def device() -> str:
    return _device_of(_tensorflow())


def permutation(records: Records, order: Order) -> NDArray[np.int32]:
    """The rows in sorted order. Ties keep their order. Only fixed fields and names are read."""
    words = [_coordinate_key(records)] if order == "coordinate" else name_words(records, order)
    tf = _tensorflow()
    rows = tf.argsort(words[-1], stable=True)
    for word in reversed(words[:-1]):
        rows = tf.gather(rows, tf.argsort(tf.gather(word, rows), stable=True))
    return rows.numpy()


def _coordinate_key(records: Records) -> Any:
    tf, keys = _tensorflow(), []
    for start in range(0, len(records), _KEY_ROWS):
        fields = records[start : start + _KEY_ROWS].fields
        contig, position, flag = (
            tf.constant(fields[name].astype(np.int64)) for name in ("contig", "position", "flag")
        )
        keys.append(contig % (UNPLACED + 1) * (1 << 33) + (position + 1) * 2 + flag // REVERSE % 2)
    return tf.concat(keys, axis=0)


def count_below(sequences: Sequence[Ints], splitters: Ints) -> Ints:
    """For each ascending sequence, how many of its values lie below each splitter."""
    tf = _tensorflow()
    return np.array([tf.searchsorted(values, splitters).numpy() for values in sequences], np.int64)


def drive(stage: Callable[[int], R], count: int, threads: int) -> Generator[R]:
    """`stage(0)`, `stage(1)` and so on, run ahead on tf.data's threads and given in order."""
    tf = _tensorflow()
    results: dict[int, R] = {}
    faults: list[BaseException] = []
    stopped, stages = threading.Event(), [stage]

    def run(number: np.int64) -> np.int64:
        try:
            if not stopped.is_set():
                results[int(number)] = stages[0](int(number))
        except BaseException as fault:  # TensorFlow would turn it into an error of its own.
            faults.append(fault)
            stopped.set()
        return number

    options = tf.data.Options()
    options.threading.private_threadpool_size = threads
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    call = tf.autograph.experimental.do_not_convert(lambda number: tf.numpy_function(run, [number], tf.int64))
    numbers = tf.data.Dataset.range(count).map(call, num_parallel_calls=threads + 1, deterministic=True)
    iterator = iter(numbers.with_options(options))
    try:
        for number in map(int, iterator):
            if faults:
                raise faults[0]
            yield results.pop(number)
    finally:
        # No call may outlive this one: it would use files that are gone, or hang the interpreter's exit.
        stopped.set()
        for _ in iterator:
            pass
        # TensorFlow never releases `run`, which would keep alive all it refers to, such as a spilled run.
        for held in (stages, results, faults):
            held.clear()
