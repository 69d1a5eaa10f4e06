"""What the API looks like."""

import strawberry

from shopql.schema.mutation import Mutation
from shopql.schema.query import Query

schema = strawberry.Schema(Query, Mutation)
