"""A small schema that has nothing to do with shops, and has one of everything."""

import asyncio
import enum
from dataclasses import dataclass, field
from typing import Annotated, Any

import strawberry
from strawberry import ID, Info
from strawberry.extensions import FieldExtension


@dataclass
class Shelves:
    """The context: the data, and a record of every effect."""

    books: list
    effects: list = field(default_factory=list)

    def book(self, number):
        return self.books[number % len(self.books)]


@strawberry.enum
class Genre(enum.Enum):
    POETRY = "poetry"
    PROSE = "prose"


@strawberry.input
class Span:
    start: int = 0
    stop: int | None = None


class Shout(FieldExtension):
    def resolve(self, next_, source, info, **arguments):
        return str(next_(source, info, **arguments)).upper()


@strawberry.interface
class Named:
    name: str


@strawberry.type
class Author(Named):
    born: int | None = None


@strawberry.type
class Press(Named):
    city: str = "Nowhere"


@strawberry.type
class Book:
    id: ID
    title: str
    subtitle: str | None
    pages: int | None
    weight: float
    lent: bool | None
    genre: Genre | None
    tags: list[str] | None
    grid: list[list[int | None]]
    author: Author | None
    motto: str = strawberry.field(extensions=[Shout()])

    @strawberry.field
    def excerpt(self, length: int = 3, suffix: str | None = "…") -> str | None:
        return self.title[:length] + str(suffix)

    @strawberry.field
    def where(self, info: Info) -> str:
        return f"{info.path.as_list()} {info.field_name} {info.python_name} {info.variable_values}"

    @strawberry.field
    async def sequel(self, info: Info) -> "Book | None":
        await asyncio.sleep(0)
        return info.context.book(self.id + 1)

    @strawberry.field
    @staticmethod
    def original(book: strawberry.Parent[Any], info: Info) -> "Book":
        return info.context.book(book.id + 2)


@strawberry.type
class Query:
    @strawberry.field
    def book(self, info: Info, number: int) -> Book | None:
        return info.context.book(number)

    @strawberry.field
    async def books(self, info: Info, numbers: list[int]) -> list[Book | None]:
        numbers.reverse()  # a resolver may change what it is given
        return [info.context.book(number) for number in numbers]

    @strawberry.field
    def shelf(
        self, info: Info, span: Span | None = None, genre: Genre = Genre.PROSE
    ) -> list[Book] | None:
        info.context.effects.append(genre)
        return iter(info.context.books[slice(span.start, span.stop) if span else slice(2)])

    @strawberry.field
    def credits(self) -> list[Annotated[Author | Press, strawberry.union("Credit")]]:
        return [Author(name="Ann", born=2**40), Press(name="Quarto")]

    @strawberry.field
    def names(self) -> list[Named | None]:
        return [Press(name=None), Author(name="Bo")]

    @strawberry.field
    def echo(self, text: str | None = None, ids: list[ID | None] | None = None) -> str:
        return repr((text, ids))


@strawberry.type
class Mutation:
    @strawberry.mutation
    async def lend(self, info: Info, number: int) -> Book:
        await asyncio.sleep(0)
        info.context.effects.append(("lend", number))
        return info.context.book(number)

    @strawberry.mutation
    def note(self, info: Info, text: str) -> int | None:
        info.context.effects.append(("note", text))
        return len(info.context.effects)


schema = strawberry.Schema(Query, Mutation)
