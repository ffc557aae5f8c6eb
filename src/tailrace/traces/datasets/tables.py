"""A dataset's tables for `tailrace query`: the rows of all its stores, with a column that names the store."""

from __future__ import annotations

from contextlib import closing

import pyarrow as pa

from tailrace.sdk.storage.locations import Location
from tailrace.traces.layout import STORES, store_path
from tailrace.traces.store.database import Database
from tailrace.traces.store.frames import arrow_table


def read_table(name: str, dataset: Location) -> pa.Table:
    tables = []
    for store in STORES:
        with closing(Database(store_path(dataset, store))) as database, database.explained():
            table = arrow_table(database, name)
        tables.append(table.add_column(0, "store", pa.repeat(store, len(table))))
    return pa.concat_tables(tables)
