"""The own fields that an import adds: those of --keep, and those that an export has."""

import shlex
from dataclasses import dataclass, replace

from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.columns import Kind
from shopql.data.errors import ShopqlError
from shopql.data.files.options import Options
from shopql.data.own_fields import OwnField, spelling
from shopql.data.sql.structure import field_names
from shopql.data.sql.structure.layout import Layout
from shopql.data.sql.structure.own_fields import MAX_FIELDS, Proposal, propose_field


@dataclass(frozen=True)
class NewFields:
    fields: list[OwnField]
    without_column: list[OwnField]
    """Those of them that tb_shop has no column for yet."""
    left_out: list[OwnField]
    """Fields of an export that `--map FIELD=` has declined."""


async def propose_fields(
    connection: AsyncConnection, layout: Layout, exported: list[OwnField], options: Options
) -> NewFields:
    """Changes nothing."""
    new, served = NewFields([], [], []), layout.own_fields
    if options.types:
        if options.kept:
            raise ShopqlError("--keep is for shops. Types have no own fields.")
        return new
    pairs = (each.partition("=") for each in options.mapping)
    mapped = {spelling(name): column for name, _, column in pairs}
    for heading in [*options.kept, *(each.name for each in exported)]:
        in_export = next((each for each in exported if each.is_called(heading)), None)
        is_private = heading in options.keep_private or bool(in_export and in_export.private)
        known = next((f for f in (*served, *new.fields) if f.is_called(heading)), None)
        column = mapped.get(spelling(heading))
        if known:
            _check_suits(known, heading, options, is_private and column is None)
        elif heading not in options.kept and column == "":
            new.left_out.append(OwnField.named(heading))
        else:
            proposal = await _propose(connection, heading, in_export, options)
            field = replace(proposal.field, private=proposal.field.private or is_private)
            new.fields.append(field)
            if proposal.needs_column:
                new.without_column.append(field)
    if len(served) + len(new.fields) > MAX_FIELDS:
        raise ShopqlError(f"A catalogue may have at most {MAX_FIELDS} own fields.")
    return new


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
    connection: AsyncConnection, heading: str, in_export: OwnField | None, options: Options
) -> Proposal:
    exported_kind = in_export.kind if in_export else None
    kind = Kind.LIST if heading in options.keep_list else exported_kind
    try:
        proposal = await connection.run_sync(propose_field, heading, kind)
        if not (proposal.listed or in_export):
            field_names.refuse_if_built_in(proposal.field.name)
    except ShopqlError as error:
        if heading not in options.kept:
            raise
        raise ShopqlError(
            f"--keep {heading}: {error} To keep the column under another name, run "
            f"`shopql field add NAME`, and import with --map NAME={shlex.quote(heading)}"
        ) from None
    if not (proposal.needs_column or heading in options.kept):
        raise ShopqlError(
            f"The export has the field {heading}, and tb_shop has a column of that name which is "
            f"not published. To publish and fill it, add --keep {heading}. "
            f"To leave it out, add --map {heading}="
        )
    return proposal
