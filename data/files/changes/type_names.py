"""The types that a file's shops name: which of them exist, and creating the others."""

import unicodedata
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import BadInput, ShopqlError
from shopql.data.files.columns import TYPE_NAME
from shopql.data.sql.structure.tables import shop_types, shops
from shopql.data.sql.writes.bulk import write_rows
from shopql.data.sql.writes.sequences import follow_ids, insert_rows
from shopql.data.sql.writes.write_rules import Rules
from shopql.data.util.pages import pages_of


def folded(name: str) -> str:
    """The same for names that differ only in case, in width or in their spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class TypeNames:
    """Until `create` has given a new type its id, the type's name stands in for that."""

    def __init__(self, connection: Connection) -> None:
        self.names = _stored_names(connection)
        """By id."""
        self._rules = Rules(connection, shop_types, zone=None)
        self._highest_used = 0
        # Of two types with one name, the one with the lower id counts.
        named = [(name, i) for i, name in sorted(self.names.items(), reverse=True) if name]
        self._by_name: dict[str, int | str] = dict(named)
        self._by_folded_name: dict[str, int | str] = {folded(name): i for name, i in named}
        self._named: set[int | str] = set()
        self.new: dict[int | str, str] = {}  # the names of those to create, by id or stand-in

    def name_of(self, type_id: int | str | None) -> str | None:
        return self.names.get(type_id) if isinstance(type_id, int) else type_id

    def id_of(self, name: str) -> int | str:
        """Raises BadInput if the type is new, and its table would not take it."""
        if name not in self._by_name:
            if (key := folded(name)) not in self._by_folded_name:
                self._by_folded_name[key] = self._add(name, name)
            self._by_name[name] = self._by_folded_name[key]
        self._named.add(self._by_name[name])
        return self._by_name[name]

    def with_id(self, values: dict[str, Any]) -> dict[str, Any]:
        return {"type_id": self.id_of(values[TYPE_NAME].strip())} if TYPE_NAME in values else values

    def note_use(self, type_id: int, name: str | None) -> None:
        """Notes that a shop has this type. With a name, the type is created if it is missing.

        Raises ShopqlError if the type has another name, as either of the two may be the one meant.
        """
        self._highest_used = max(self._highest_used, type_id)
        if name is None or name == self.names.get(type_id):
            return
        if type_id in self.names:
            raise ShopqlError(
                f"A row has the typeId {type_id} and the type {name!r}, but that id belongs to "
                f"{self.names[type_id]!r}. Nothing was imported. To go by the names, add "
                "--map typeId= and to go by the ids, add --map type="
            )
        self._by_folded_name.setdefault(folded(name), self._add(type_id, name))
        self.names[type_id] = name

    async def create(self, connection: AsyncConnection) -> dict[str, int]:
        """Inserts the new types, and returns the ids that those with only a name were given."""
        if not self.new:
            return {}
        if given := [self._row(i, name) for i, name in self.new.items() if isinstance(i, int)]:
            await write_rows(connection, shop_types, given, is_update=False)
        # Someone may have created one of them while the file was read.
        stored = await connection.run_sync(_stored_names)
        ids = {folded(name): type_id for type_id, name in stored.items() if name}
        # Shops may point at a type that is missing, and must not get a new one by chance.
        used = max(self._highest_used, await connection.scalar(func.max(shops.c.type_id)) or 0)
        free_id = used + 1 if used > max(stored, default=0) else None
        names = [each for each in self.new if isinstance(each, str)]
        for name in (each for each in names if folded(each) not in ids):
            row = self._row(free_id, name)
            if free_id:  # an identity column may refuse a given id in a plain INSERT
                await write_rows(connection, shop_types, [row], is_update=False)
                ids[folded(name)], free_id = free_id, None
            else:
                [ids[folded(name)]] = await insert_rows(connection, shop_types, [row])
        await follow_ids(connection, shop_types)
        return {name: ids[folded(name)] for name in names}

    async def hold(self, connection: AsyncConnection) -> None:
        """Keeps the types that the file names from being deleted until the commit.

        Call it last, so that the locks are brief. Raises ShopqlError if one has gone already.
        """
        for page in pages_of(sorted(each for each in self._named if isinstance(each, int))):
            query = select(shop_types.c.id).where(shop_types.c.id.in_(page))
            found = await connection.scalars(query.with_for_update(read=True, key_share=True))
            if gone := set(page) - set(found):
                raise ShopqlError(
                    f"The type {self.names[min(gone)]!r} was deleted while the file was read. "
                    "Nothing was imported. Try again."
                )

    async def check_are_unused(self, connection: AsyncConnection, ids: Iterable[int]) -> None:
        """For types that --delete-missing deletes."""
        for page in pages_of(ids):
            query = select(shops.c.type_id).where(shops.c.type_id.in_(page)).limit(1)
            if (used := await connection.scalar(query)) is not None:
                raise ShopqlError(
                    f"--delete-missing would delete the type {self.names.get(used)!r}, "
                    "which shops have. Nothing was imported."
                )

    def _add(self, type_id: int | str, name: str) -> int | str:
        try:
            self._row(type_id if isinstance(type_id, int) else None, name)
        except BadInput as error:
            raise BadInput(f"the type {name!r}:", f"its {error}") from None
        self.new[type_id] = name
        return type_id

    def _row(self, type_id: int | None, name: str) -> dict[str, object]:
        given = {"name": name} if type_id is None else {"id": type_id, "name": name}
        values = dict.fromkeys(self._rules.required) | given
        return {column: self._rules.checks[column](value) for column, value in values.items()}


def _stored_names(connection: Connection) -> dict[int, str | None]:
    return dict(connection.execute(select(shop_types.c.id, shop_types.c.name)).all())
