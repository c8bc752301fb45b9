"""What get_schema costs on 5,000 tables of different shapes: python -m benchmarks.schema"""

import asyncio
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing

from tests.databases import OWNER, mariadb, opened, postgresql

COLUMNS = ", ".join(f"c{n} int" for n in range(10))
TABLES = "\n".join(f"create table t{n} (id int primary key, {COLUMNS}, m{n} varchar(20));" for n in range(5000))


async def measure(title, url):
    async with opened(DATABASE_URL=url, TOOL_TIMEOUT=120) as databases:

        async def cost(search):
            start = time.perf_counter()
            await databases.get_schema(OWNER, search=search)
            return (time.perf_counter() - start) * 1000

        await databases.query("select 1", None, OWNER)  # loads the driver
        first = await cost("")
        again = statistics.median([await cost("") for _ in range(5)])
        search = statistics.median([await cost(f"t{n}") for n in range(4000, 4005)])
    print(f"{title}: first {first:.0f} ms, again {again:.0f} ms, a new search with values {search:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(f"{folder}/wide.db")) as db:
        db.executescript(f"begin; {TABLES} commit;")
        asyncio.run(measure("SQLite", f"{folder}/wide.db"))
    with postgresql() as server:
        server.run(f"{TABLES} create user reader password 'x'; grant pg_read_all_data to reader; vacuum analyze;")
        asyncio.run(measure("PostgreSQL", server.url("reader:x")))
    with mariadb("--innodb-flush-log-at-trx-commit=0", "--debug-no-sync", "--innodb-file-per-table=0") as server:
        server.run(f"{TABLES} create user reader identified by 'x'; grant select on shop.* to reader;")
        asyncio.run(measure("MariaDB", server.url("reader:x")))
