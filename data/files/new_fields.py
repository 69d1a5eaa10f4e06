"""The own fields that an import adds: those of --keep, and those that an export has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.columns import Kind
from shopql.data.errors import ShopqlError
from shopql.data.files.options import Options
from shopql.data.own_fields import OwnField, spelling
from shopql.data.sql.connections.database import Database
from shopql.data.sql.structure import field_names, own_fields
from shopql.data.sql.structure.own_fields import MAX_FIELDS, Proposal


@dataclass(frozen=True)
class NewFields:
    kept: dict[str, OwnField]
    """For each --keep COLUMN, the field that it fills, which may exist already."""
    left_out: list[OwnField]
    """Fields of an export that `--map FIELD=` has declined."""
    proposals: list[Proposal]

    @classmethod
    async def propose(
        cls,
        database: Database,
        served: tuple[OwnField, ...],
        exported: Sequence[OwnField],
        options: Options,
    ) -> Self:
        """Changes nothing. `served` are the fields that the catalogue has now."""
        keep = [*options.keep, *options.keep_list, *options.keep_private]
        if keep and options.types:
            raise ShopqlError("--keep is for shops. Types have no own fields.")
        mapped = {
            spelling(name): column
            for name, _, column in (m.partition("=") for m in options.mapping)
        }
        in_export = {spelling(each.name): each for each in exported}
        kinds = {name: each.kind for name, each in in_export.items()}
        kinds |= dict.fromkeys(map(spelling, options.keep_list), Kind.LIST)
        private = {spelling(each.name) for each in exported if each.private}
        private.update(map(spelling, options.keep_private))
        kept: dict[str, OwnField] = {}
        left_out: list[OwnField] = []
        proposals: list[Proposal] = []
        async with database.reading() as connection:
            for heading in dict.fromkeys([*keep, *(each.name for each in exported)]):
                known = [*served, *(each.field for each in proposals)]
                field = next((each for each in known if each.is_called(heading)), None)
                name, is_asked_for = spelling(heading), heading in keep
                if field is None and not is_asked_for and mapped.get(name) == "":
                    left_out.append(OwnField.named(heading))
                elif field is None:
                    proposal = await _propose(
                        connection, heading, kinds.get(name), is_asked_for, name in in_export
                    )
                    field = replace(
                        proposal.field, private=proposal.field.private or name in private
                    )
                    proposals.append(replace(proposal, field=field))
                else:
                    _check_suits(field, heading, options, name in private and name not in mapped)
                if field and is_asked_for:
                    if field in kept.values():
                        raise ShopqlError(f"--keep {heading}: {field.name} is kept twice.")
                    kept[heading] = field
        if len(served) + len(proposals) > MAX_FIELDS:
            raise ShopqlError(f"A catalogue may have at most {MAX_FIELDS} own fields.")
        return cls(kept, left_out, proposals)

    @property
    def fields(self) -> list[OwnField]:
        return [each.field for each in self.proposals]

    @property
    def without_column(self) -> list[OwnField]:
        return [each.field for each in self.proposals if each.needs_column]

    async def add_columns(self, database: Database, *, allow_rollbacks: bool) -> None:
        """Before the import's transaction, which would hold the table's lock until it ended.

        SQLite has only one lock anyway, so there `publish` adds the columns.
        """
        for field in self.without_column if database.dialect != "sqlite" else ():
            await own_fields.add_field(
                database, field.name, field.kind, allow_rollbacks=allow_rollbacks, publish=False
            )

    async def publish(self, connection: AsyncConnection) -> None:
        """In the import's transaction, so the fields appear with their values or not at all."""
        for field in self.fields:
            await connection.run_sync(own_fields.publish_field, field)


def _check_suits(field: OwnField, heading: str, options: Options, is_private: bool) -> None:
    """An import changes no field that exists. Servers would show new values a moment too early."""
    name = field.name
    is_public = f"{name} is public here. First run: shopql field add {name} --private"
    if heading in options.keep_private and not field.private:
        raise ShopqlError(is_public)
    if is_private and not field.private:
        raise ShopqlError(
            f"The export's field {name} is private, but {is_public}. Or publish the values with "
            f"--map {name}={heading}, or leave them out with --map {name}="
        )
    if heading in options.keep_list and field.kind is not Kind.LIST:
        raise ShopqlError(f"{name} is no list. First run: shopql field add {name} --type list")


async def _propose(
    connection: AsyncConnection,
    heading: str,
    kind: Kind | None,
    is_asked_for: bool,
    is_exported: bool,
) -> Proposal:
    try:
        proposal = await own_fields.propose_field(connection, heading, kind)
        if not (proposal.listed or is_exported):
            field_names.refuse_if_built_in(proposal.field.name)
    except ShopqlError as error:
        if not is_asked_for:
            raise
        raise ShopqlError(
            f"--keep {heading}: {error} To keep the column under another name, run "
            f"`shopql field add NAME`, and import with --map NAME={heading}"
        ) from None
    if not (proposal.needs_column or is_asked_for):
        raise ShopqlError(
            f"The export has the field {heading}, and tb_shop has a column of that name which is "
            f"not published. To publish and fill it, add --keep {heading}. "
            f"To leave it out, add --map {heading}="
        )
    return proposal
