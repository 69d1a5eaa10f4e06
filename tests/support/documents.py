"""Hypothesis strategies for valid documents, with their variables, on any schema."""

from graphql import get_named_type, is_abstract_type, is_leaf_type
from hypothesis import strategies as st

ODD_VALUES = st.sampled_from([None, "text", 2**40, 1.5, True, [], [None], {"no": 1}])


class DocumentBuilder:
    """`values` maps the name of an input type to a strategy for its JSON values."""

    def __init__(self, draw, schema, values):
        self.draw = draw
        self.schema = schema
        self.values = values
        self.declarations, self.variables, self.fragments = [], {}, []
        self.aliases = 0

    def chance(self, percent):
        return self.draw(st.integers(0, 99)) >= 100 - percent

    def build(self, kind):
        body = self.selection(
            self.schema.query_type if kind == "query" else self.schema.mutation_type, 0
        )
        declared = f"({', '.join(self.declarations)})" if self.declarations else ""
        fragments = (f"fragment F{n} on {t} {text}" for n, (t, text) in enumerate(self.fragments))
        return "\n".join([f"{kind} Q{declared} {body}", *fragments]), self.variables

    def selection(self, type_, depth):
        count = self.draw(st.integers(1, 4 if depth < 3 else 2))
        return "{ " + " ".join(self.member(type_, depth) for _ in range(count)) + " }"

    def member(self, type_, depth):
        abstract = is_abstract_type(type_)
        if depth < 4 and self.chance(60 if abstract else 20):
            return self.fragment(type_, depth)
        fields = {
            name: field
            for name, field in getattr(type_, "fields", {}).items()
            if depth < 4 or is_leaf_type(get_named_type(field.type))
        }
        name = self.draw(st.sampled_from([*fields, "__typename"]))
        if name == "__typename":
            return name + self.directives()
        field, text = fields[name], name
        # Without an alias a field may be repeated, and so merged.
        if field.args or self.chance(20):
            self.aliases += 1
            text = f"a{self.aliases}: {name}"
        text += self.arguments(field) + self.directives()
        inner = get_named_type(field.type)
        return text if is_leaf_type(inner) else f"{text} {self.selection(inner, depth + 1)}"

    def fragment(self, type_, depth):
        if is_abstract_type(type_):
            type_ = self.draw(st.sampled_from(self.schema.get_possible_types(type_)))
        earlier = [n for n, (on, _) in enumerate(self.fragments) if on == type_.name]
        if earlier and self.chance(40):
            return f"...F{self.draw(st.sampled_from(earlier))}{self.directives()}"
        body = self.selection(type_, depth + 1)
        if self.chance(50):
            return f"... on {type_.name}{self.directives()} {body}"
        self.fragments.append((type_.name, body))
        return f"...F{len(self.fragments) - 1}{self.directives()}"

    def directives(self):
        chosen = [name for name in ("skip", "include") if self.chance(8)]
        return "".join(f" @{name}(if: {self.argument('Boolean!')})" for name in chosen)

    def arguments(self, field):
        given = [
            f"{name}: {self.argument(str(each.type))}"
            for name, each in field.args.items()
            if (str(each.type).endswith("!") and each.default is None) or self.chance(60)
        ]
        return f"({', '.join(given)})" if given else ""

    def argument(self, type_):
        if self.chance(45):
            return literal(self.value(type_))
        if type_.startswith("[") and self.chance(20):
            return f"[{self.argument(type_.rstrip('!')[1:-1])}]"
        name = f"v{len(self.declarations)}"
        has_default = self.chance(30)
        declared = f"{type_.rstrip('!')} = {literal(self.value(type_))}" if has_default else type_
        self.declarations.append(f"${name}: {declared}".replace(" = null", ""))
        if self.chance(3):
            self.variables[name] = self.draw(ODD_VALUES)
        elif has_default and self.chance(10):
            self.variables[name] = None
        elif declared.endswith("!") or self.chance(60):
            self.variables[name] = self.value(type_)
        return f"${name}"

    def value(self, type_):
        if not type_.endswith("!") and self.chance(15):
            return None
        type_ = type_.rstrip("!")
        if type_.startswith("["):
            return [self.value(type_[1:-1]) for _ in range(self.draw(st.integers(0, 4)))]
        return self.draw(st.booleans() if type_ == "Boolean" else self.values[type_])


def literal(value):
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case str():
            return value if value.isupper() else f'"{value}"'  # enum values are upper case
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case dict():
            return "{" + ", ".join(f"{key}: {literal(each)}" for key, each in value.items()) + "}"
    return str(value)


@st.composite
def documents(draw, schema, values, kind="query"):
    return DocumentBuilder(draw, schema._schema, values).build(kind)
