"""A write that breaks a unique index names the index's fields, whatever the index is called."""

import pytest

from shopql.data.errors import Conflict
from shopql.data.sql.writes.changes import Create
from support.writing import WritingStore


async def test_the_conflict_has_the_fields(sql, database, database_engine):
    sql(
        "ALTER TABLE tb_shop ADD COLUMN phone_number varchar(40)",
        "INSERT INTO shopql_field (name, column_name, kind, description, position) "
        "VALUES ('phoneNumber', 'phone_number', 'text', '', 1)",
        "CREATE UNIQUE INDEX uk_1 ON tb_shop (phone_number)",
        "CREATE UNIQUE INDEX comments ON tb_shop (x, y)",
    )
    cases = [{"phoneNumber": "a)=(sold' for key 'comments"}, {"x": 1, "y": 2}]
    if database_engine != "mariadb":  # which has no index on an expression
        sql("CREATE UNIQUE INDEX uk_avg_price ON tb_shop ((abs(avg_price)))")
        cases.append({"avgPrice": 3})
    store = WritingStore(database)
    for values in cases:
        await store.change(Create({"name": "a"} | values))
        with pytest.raises(Conflict, match=f"has that {' and '.join(values)}, which") as raised:
            await store.change(Create({"name": "b"} | values))
        assert raised.value.fields == list(values)
