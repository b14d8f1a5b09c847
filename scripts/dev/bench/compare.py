"""A pass of `source = compare`, against the least that reads every row."""

import subprocess
from collections.abc import Callable
from urllib.parse import urlparse

from rig import Database, Run, measure, summary
from verify import CHECKSUM, COLUMNS, ROWS

CHANGES = 100

# Reads every value as text, as rowcall does, and keeps none.
ODBC_READER = r"""
#include <sql.h>
#include <sqlext.h>
int main(int count, char **given) {
    SQLHANDLE environment, connection, statement;
    SQLSMALLINT columns;
    SQLLEN length;
    char value[4096];
    SQLAllocHandle(SQL_HANDLE_ENV, 0, &environment);
    SQLSetEnvAttr(environment, SQL_ATTR_ODBC_VERSION, (void *)SQL_OV_ODBC3, 0);
    SQLAllocHandle(SQL_HANDLE_DBC, environment, &connection);
    SQLDriverConnect(connection, 0, (SQLCHAR *)given[1], SQL_NTS, 0, 0, 0, SQL_DRIVER_NOPROMPT);
    SQLAllocHandle(SQL_HANDLE_STMT, connection, &statement);
    if (count != 3 || !SQL_SUCCEEDED(SQLExecDirect(statement, (SQLCHAR *)given[2], SQL_NTS))) return 1;
    SQLNumResultCols(statement, &columns);
    while (SQL_SUCCEEDED(SQLFetch(statement)))
        for (int column = 1; column <= columns; column++) SQLGetData(statement, column, SQL_C_CHAR, value, sizeof value, &length);
}
"""


def passes(db: Database, rounds: int, settings: dict[str, str], baseline: Callable[[], Run]) -> list[tuple[Run, Run]]:
    for ledger in db.work.glob("rowcall-ledger.db*"):
        ledger.unlink()
    settings = {"source": "compare", "compare.start": "now"} | settings
    db.configure(settings)
    subprocess.run(db.rowcall("install", "t"), check=True, stdout=subprocess.DEVNULL)
    pairs = []
    for _ in range(rounds):
        db.sql(f"UPDATE orders SET status = status + 1 WHERE id % {ROWS // CHANGES} = 7; VACUUM orders;")
        pairs.append((baseline(), db.drain(CHANGES, settings)))
    return pairs


def compare(db: Database, rounds: int) -> None:
    """A pass over 2,000,000 rows with 100 scattered changes, natively and through ODBC."""
    db.load(ROWS)
    peer, own, ratio, peak = summary(ROWS, passes(db, rounds, {}, lambda: measure(db.client(), db.work, CHECKSUM)))
    stored = sum(file.stat().st_size for file in db.work.glob("rowcall-ledger.db*")) / ROWS
    print(
        f"native {ROWS / own:5.2f} s {peak:4.0f} MiB, {stored:.0f} bytes a row in the ledger; "
        f"one checksum query {ROWS / peer:.2f} s; {1 / ratio:.2f} x its time",
        flush=True,
    )
    url = urlparse(db.url)
    driver = f"Driver={{PostgreSQL Unicode}};Server=127.0.0.1;Port={url.port};Database=postgres;SSLmode=disable"
    driver += f";UID={url.username};PWD={url.password}"
    reader = str(db.work / "reader")
    subprocess.run(["cc", "-O", "-x", "c", "-o", reader, "-", "-lodbc"], input=ODBC_READER, text=True, check=True)
    read = [reader, driver, f"SELECT {COLUMNS} FROM orders"]
    pairs = passes(db, rounds, {"connection.db.url": f"odbc:{driver}"}, lambda: measure(read, db.work))
    peer, own, ratio, peak = summary(ROWS, pairs)
    print(f"ODBC   {own:9,.0f} rows/s {peak:4.0f} MiB; a plain read {peer:9,.0f}; {ratio:.2f} x", flush=True)
