"""Each query gives what DuckDB gives on plain tables of all rows, and opens no more days than it should."""

from contextlib import suppress

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace.sql.database import open_database
from tailrace.sql.pruning import Pruner
from tailrace.sql.statement import Statement

DAYS = ["2026-01-01", "2026-01-02", "2026-01-03", "named"]
ONE = "partition = '2026-01-02'"
TABLES = f"""
    CREATE SCHEMA mine;
    CREATE TABLE mine.partitions AS SELECT unnest({DAYS}) AS partition;
    CREATE TABLE all_t AS FROM mine.partitions, range(2) r(n) WHERE partition <> 'named' OR n = 0;
    CREATE TABLE all_u AS FROM mine.partitions, range(1, 3) r(n) WHERE partition <> '2026-01-03';
"""


@pytest.fixture(scope="module")
def database():
    with open_database("UTC") as database:
        database.run(TABLES)
        yield database


def days_opened(database, sql):
    """Also checks that those days give the same result as all of them."""
    statement = Statement(database, sql)
    pruner = Pruner(database, statement.tree)
    needed = {name.table: pruner.needed(name, DAYS) for name in statement.table_names()}
    results = []
    for days in ({}, needed):
        for table in "tu":
            rows = f"FROM all_{table} WHERE partition IN {days.get(table, DAYS)}"
            database.run(f"CREATE OR REPLACE VIEW mine.{table} AS {rows}")
        results.append(sorted(database.run(sql), key=repr))
    assert results[0] == results[1]
    return [len(needed[table]) for table in "tu" if table in needed]


@pytest.mark.parametrize(
    ("sql", "counts"),
    [
        (f"FROM mine.t WHERE n = 1 AND t.{ONE}", [1]),
        ("FROM mine.t WHERE PARTITION LIKE '2026-%' AND partition NOT IN ('2026-01-01')", [2]),
        ("FROM mine.t WHERE try_cast(partition AS DATE) BETWEEN '2026-01-02' AND current_date + 9999", [2]),
        ("FROM mine.t WHERE partition = (SELECT max(partition) FROM mine.partitions)", [1]),
        (f"FROM mine.t WHERE {ONE} UNION ALL FROM mine.t WHERE partition = 'named'", [2]),
        (f"FROM mine.t JOIN mine.u USING (partition) WHERE {ONE}", [1, 1]),
        (f"FROM mine.t a LEFT JOIN mine.u b ON b.partition = a.partition WHERE a.{ONE}", [1, 1]),
        (f"FROM mine.t a JOIN mine.u b USING (n) WHERE b.{ONE}", [4, 1]),
        (f"WITH d AS (SELECT partition, sum(n) FROM mine.t GROUP BY ALL) FROM d WHERE {ONE}", [1]),
        (f"FROM (FROM mine.t WHERE n > 0 ORDER BY n) s WHERE s.{ONE}", [1]),
        (f"PIVOT (FROM mine.t WHERE {ONE}) ON n IN (0, 1)", [1]),
        (f"FROM mine.t, range(2) WHERE {ONE}", [1]),
        # In these, other days' rows matter.
        (f"FROM mine.t WHERE {ONE} OR n = 1", [4]),
        (f"SELECT n / (SELECT sum(n) FROM mine.t) FROM mine.t WHERE {ONE}", [4]),
        (f"WITH d AS (FROM mine.t) SELECT n, (SELECT count(*) FROM d) FROM d WHERE {ONE}", [4]),
        (f"FROM (SELECT *, sum(n) OVER () FROM mine.t) WHERE {ONE}", [4]),
        (f"FROM (FROM mine.t ORDER BY partition LIMIT 2) WHERE {ONE}", [4]),
        (f"FROM (SELECT DISTINCT ON (n) * FROM mine.t ORDER BY partition) WHERE {ONE}", [4]),
        (f"FROM (SELECT '2026-01-02' AS partition, * FROM mine.t) WHERE {ONE}", [4]),
        (f"FROM (SELECT * REPLACE ('2026-01-02' AS partition) FROM mine.t) WHERE {ONE}", [4]),
        ("FROM (SELECT partition, sum(n) FROM mine.t GROUP BY ROLLUP (1)) WHERE partition IS NULL", [4]),
        ("FROM mine.t AS renamed(day, partition) WHERE partition::VARCHAR = '1'", [4]),
        ("FROM mine.t LEFT JOIN mine.u USING (partition) WHERE u.partition IS NULL", [4, 4]),
        (f"FROM mine.t ASOF JOIN mine.u ON t.partition > u.partition AND t.n = u.n WHERE t.{ONE}", [4, 4]),
        ("FROM mine.t WHERE length(partition) + random() > 0", [4]),
        (
            "FROM mine.t WHERE partition > (SELECT min(partition) FROM mine.partitions WHERE random() < 2)",
            [4],
        ),
        ("PIVOT mine.t ON partition USING sum(n)", [4]),
        (f"SELECT n, (SELECT sum(n) FROM query_table('mine.t')) FROM mine.t WHERE {ONE}", [4]),
        (f"FROM mine.t WHERE {ONE} UNION ALL FROM query('FROM mine' || '.t')", [4]),
        (f"WITH d AS (FROM mine.t) FROM d WHERE {ONE} UNION ALL FROM query_table(d)", [4]),
    ],
)
def test_a_filter_opens_only_the_days_that_matter(database, sql, counts):
    assert days_opened(database, sql) == counts


def sources(alias):
    shapes = [
        "mine.{}",
        "(FROM mine.{} WHERE n > 0)",
        "(SELECT partition, count(*) AS n FROM mine.{} GROUP BY 1)",
        "(SELECT partition, count(*) OVER () AS n FROM mine.{})",
        "(SELECT x.* FROM mine.{} x FULL JOIN mine.u y USING (n))",
        "(SELECT partition, x.n FROM mine.{} x RIGHT JOIN mine.u y USING (partition))",
    ]
    return st.builds(lambda s, t: f"{s.format(t)} {alias}", st.sampled_from(shapes), st.sampled_from("tu"))


def joins(left, right):
    kinds = st.sampled_from(["INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"])
    links = [
        "USING (partition)",
        "USING (n)",
        *(f"ON {left}.partition {op} {right}.partition" for op in "=<"),
    ]
    return st.builds("{} JOIN {} {}".format, kinds, sources(right), st.sampled_from(links))


CONDITIONS = st.builds(
    "{}partition {}".format,
    st.sampled_from(["", "a.", "b.", "c."]),
    st.sampled_from(["= '2026-01-02'", "> '2026-01-02'", "IS NULL", "IS DISTINCT FROM 'named'"]),
)


@settings(max_examples=200)
@given(sources("a"), joins("a", "b"), st.just("") | joins("b", "c"), CONDITIONS)
def test_no_join_loses_rows_to_pruning(database, first, second, third, condition):
    with suppress(duckdb.BinderException):  # Some drawn queries name a column that is ambiguous or absent.
        days_opened(database, f"FROM {first} {second} {third} WHERE {condition}")
