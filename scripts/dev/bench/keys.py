"""How the table's key and its partitions bear on a drain."""

from drains import ROWS, Contender, race
from rig import Database, Run, measure

REST = "customer VARCHAR(64), note TEXT, total DECIMAL(12, 2), placed TIMESTAMP NULL, status INTEGER"


def shapes(kind: str) -> dict[str, tuple[str, str, str]]:
    """For each: the key's columns, their values from `id`, and the key."""
    uuid = {
        "postgres": ("id UUID", "md5(id::text)::uuid"),
        "mysql": (
            "id CHAR(36)",
            "insert(insert(insert(insert(md5(id), 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-')",
        ),
        "sqlite": ("id TEXT NOT NULL", "lower(hex(randomblob(18)))"),
    }[kind]
    return {
        "integer": (f"id {'INTEGER' if kind == 'sqlite' else 'BIGINT'}", "id", "id"),
        "UUID": (*uuid, "id"),
        "composite": ("shop INTEGER NOT NULL, id BIGINT NOT NULL", "(id - id % 5000) / 5000, id % 5000", "shop, id"),
    }


def load(db: Database, columns: str, values: str, key: str, partitions: int = 0) -> None:
    """The rows are stored in the order of their key's values from `id`, as an application would write them."""
    db.load(ROWS)
    parted = "PARTITION BY RANGE (id)" if partitions else ""
    size = ROWS // (partitions or 1)
    parts = (
        f"CREATE TABLE part_{n} PARTITION OF shaped FOR VALUES FROM ({n * size + 1}) TO ({(n + 1) * size + 1});"
        for n in range(partitions)
    )
    db.sql(f"""CREATE TABLE shaped ({columns}, {REST}, PRIMARY KEY ({key})) {parted}; {"".join(parts)}
               INSERT INTO shaped SELECT {values}, customer, note, total, placed, status FROM orders;
               DROP TABLE orders; ALTER TABLE shaped RENAME TO orders; CREATE INDEX orders_status ON orders (status);""")
    db.analyse()


def shaped(columns: str, values: str, key: str, partitions: int = 0) -> Contender:
    def contend(db: Database) -> Run:
        load(db, columns, values, key, partitions)
        return db.drain(ROWS, {})

    return contend


def keys(db: Database, rounds: int) -> None:
    """A drain by an integer, a random UUID and a composite key."""
    race(db, rounds, {name: shaped(*shape) for name, shape in shapes(db.kind).items()}, ["integer"])


def partitions(db: Database, rounds: int) -> None:
    """A drain of 500 partitions, and firings of one row there."""
    shape = shapes(db.kind)["integer"]
    race(db, rounds, {"one table": shaped(*shape), "500 partitions": shaped(*shape, 500)}, ["one table"])
    db.sql("UPDATE orders SET status = 1 WHERE id % 4000 = 0; VACUUM ANALYZE;")
    db.configure({"max-rows": "1"})
    print(f"a firing of one row: {measure(db.rowcall('run', '--once'), db.work).seconds / 50 * 1000:.0f} ms")
