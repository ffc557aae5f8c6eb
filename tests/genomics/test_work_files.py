import ast

import numpy as np

from tailrace.sdk.work_files import load_arrays, save_arrays


def test_arrays_load_without_pythons_parser_which_is_not_thread_safe(tmp_path, monkeypatch):
    arrays = {
        "empty": np.zeros((0, 3), np.int64),
        "scalar": np.array(2.5),
        "columns": np.asfortranarray(np.arange(6, dtype=">u2").reshape(2, 3)),
        "records": np.ones(2, [("it's (True,)", "<i4", (2,)), ("é", "S3"), ("n", [("x", "?")])]),
    }
    save_arrays(tmp_path / "arrays", arrays)
    with monkeypatch.context() as patch:
        patch.delattr(ast, "parse")
        loaded = load_arrays(tmp_path / "arrays")
    for name, array in arrays.items():
        assert loaded[name].dtype == array.dtype and np.array_equal(loaded[name], array)
        assert loaded[name].flags.writeable
