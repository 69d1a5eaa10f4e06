"""The fields that read.

A resolver's annotation says what Python returns: a record from `data`. Its `graphql_type` says
which type of the API is read from that record.
"""

from collections.abc import Awaitable
from typing import Annotated, Any

import strawberry
from graphql import VariableValues, get_argument_values, get_named_type
from graphql.execution import collect_fields  # noqa: TID251
from strawberry import ID, UNSET, Info, argument

from shopql.data import records
from shopql.resolvers import reads, search
from shopql.resolvers.context import Context
from shopql.schema.search import Box, Near, ShopConnection, ShopFilter, ShopOrder
from shopql.schema.shop import Shop, ShopType


@strawberry.type(description="Read the catalogue. All ids of one request are fetched together.")
class Query:
    @strawberry.field(
        graphql_type=Shop | None,
        description="One shop. Null without an error means that there is no such shop.",
    )
    def shop(
        self,
        info: Info[Context],
        id: Annotated[ID, argument('`7`, `"7"` and `"007"` are the same shop.')],
    ) -> records.Shop | Awaitable[records.Shop | None] | None:
        return reads.shop(info.context, id)

    @strawberry.field(
        graphql_type=list[Shop | None],
        description="A shop or null for each id, in the order given, repeats included.",
    )
    def shops(
        self,
        info: Info[Context],
        ids: Annotated[list[ID], argument("At most 1,000.")],
    ) -> list[records.Answer] | Awaitable[list[records.Answer]]:
        return reads.shops(info.context, ids)

    @strawberry.field(graphql_type=list[ShopType], description="All categories, by `sort` then id.")
    def shop_types(
        self, info: Info[Context]
    ) -> list[records.ShopType] | Awaitable[list[records.ShopType]]:
        return reads.shop_types(info.context)

    @strawberry.field(
        graphql_type=ShopConnection,
        description="Shops that pass every filter given, a page at a time.",
    )
    def find_shops(
        self,
        info: Info[Context],
        type_id: Annotated[ID | None, argument("Only shops of this type.")] = UNSET,
        name: Annotated[
            str | None, argument("Words of the name, or parts of words, in any order and case.")
        ] = UNSET,
        text: Annotated[
            str | None,
            argument(
                "What a person typed: words of a shop's name, type, area, address or "
                "searchable fields. Typos are corrected, and the last word may be unfinished."
            ),
        ] = UNSET,
        near: Annotated[Near | None, argument("Only shops in this circle.")] = UNSET,
        box: Annotated[Box | None, argument("Only shops in this box.")] = UNSET,
        where: Annotated[ShopFilter | None, argument("Only shops with these values.")] = UNSET,
        order_by: Annotated[
            ShopOrder | None,
            argument("By default RELEVANCE with `text`, else DISTANCE with `near`, or ID."),
        ] = UNSET,
        first: Annotated[int, argument("The size of the page, at most 100.")] = 20,
        after: Annotated[
            str | None, argument("The last page's `endCursor`. Empty for the first.")
        ] = UNSET,
        offset: Annotated[
            int | None, argument("How many shops to pass over, at most 10,000. Not with `after`.")
        ] = UNSET,
    ) -> Awaitable[search.Connection]:
        filters = {"typeId": type_id, "name": name, "text": text, "near": near, "box": box}
        paging = {"orderBy": order_by, "first": first, "after": after, "offset": offset}
        arguments = {**filters, "where": where, **paging}
        sent = {key: value for key, value in arguments.items() if value is not UNSET}
        return search.find_shops(info.context, sent, _selected_fields(info))


def _selected_fields(info: Info[Any]) -> dict[str, list[dict[str, Any]]]:
    """The fields selected from the result, which must be of an object type.

    By its name, each has the arguments of every alias under which it is selected. Strawberry's
    own `info.selected_fields` writes out every fragment at each place where it is used, which for
    some small documents never ends. So this asks graphql-core, as an executor does.
    """
    raw, variables = info._raw_info, VariableValues({}, info.variable_values)
    result_type: Any = get_named_type(raw.return_type)
    fragments = {name: collect_fields.FragmentDetails(each) for name, each in raw.fragments.items()}
    parents = [collect_fields.FieldDetails(node, None) for node in raw.field_nodes]
    collected = collect_fields.collect_subfields(
        raw.schema, fragments, variables, raw.operation, result_type, parents
    )
    selected: dict[str, list[dict[str, Any]]] = {}
    for node in (group[0].node for group in collected.grouped_field_set.values()):
        field = node.arguments and result_type.fields[node.name.value]
        arguments = get_argument_values(field, node, variables) if field else {}
        selected.setdefault(node.name.value, []).append(arguments)
    return selected
