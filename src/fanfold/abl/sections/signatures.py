"""A tool's signature, and the types in it."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar, cast

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.parser import Parser
from fanfold.abl.program import Env, Expression, Json, Parameter, Type, TypeKind

T = TypeVar("T")

KINDS = ("string", "number", "integer", "boolean", "date", "datetime", "object", "array")


class SignatureParser(Parser):
    """Raises ParseError or TooDeep."""

    def signature(self) -> tuple[tuple[Parameter, ...], Type | None]:
        """`(parameters) -> type`: what follows the tool's name."""
        self.expect("(")
        parameters = self.listed(")", self.parameter)
        returns = None
        if self.accept("-"):
            self.expect(">")
            returns = self.type()
        self.accept(":")
        self.take("end")
        return parameters, returns

    def whole_type(self) -> Type:
        found = self.type()
        self.take("end")
        return found

    def listed(self, closer: str, item: Callable[[], T]) -> tuple[T, ...]:
        """Commas are optional, since items on lines of their own often go without."""
        found = []
        while not self.accept(closer):
            if self.peek().kind == "end":
                raise self.unexpected(f"add `{closer}`")
            found.append(item())
            self.accept(",")
        return tuple(found)

    def parameter(self) -> Parameter:
        name = self.take("name", "string").text.strip("\"'")
        optional = self.accept("?")
        if self.word() in (",", ")", "}"):
            return Parameter(name=name, type=Type(kind="string"), required=not optional)
        self.expect(":")
        kind = self.type()
        optional |= self.accept("?")
        if self.accept("="):
            return Parameter(name=name, type=kind, required=False, default=self.literal())
        return Parameter(name=name, type=kind, required=not optional)

    def literal(self) -> Json:
        tree = self.unary()
        if isinstance(tree, nodes.Path):
            return tree.dotted
        return Expression(source="", tree=tree).evaluate(Env({}))

    def type(self) -> Type:
        depth = self.depth
        variants = [self.single()]
        while self.accept("|"):
            self.depth = depth
            variants.append(self.single())
        self.depth = depth
        return _union(variants)

    def single(self) -> Type:
        self.deeper()
        if self.accept("{"):
            found = Type(kind="object", fields=self.listed("}", self.parameter))
        elif self.peek().kind == "string":
            found = Type(kind="enum", values=(self.literal(),))
        else:
            found = self.named(self.take("name").text)
        while self.accept("["):
            self.expect("]")
            self.deeper()
            found = Type(kind="array", items=found)
        return found

    def named(self, name: str) -> Type:
        kind = name.lower()
        if kind == "enum" and self.accept("("):
            return Type(kind="enum", values=self.listed(")", self.literal))
        if self.accept("<"):
            return self.generic(name)
        if kind in KINDS:
            return Type(kind=cast(TypeKind, kind))
        return Type(kind="object", name=name)

    def generic(self, name: str) -> Type:
        kind, closer = name.lower(), "]" if self.accept("[") else ">"
        if kind == "enum":
            found = Type(kind="enum", values=self.listed(closer, self.literal))
        elif not (inner := self.listed(closer, self.type)):
            raise self.unexpected("name a type inside the brackets")
        elif kind == "array":
            found = Type(kind="array", items=inner[0])
        elif kind in ("union", "nullable"):
            found = _union([*inner, *[Type(kind="object", name="null")] * (kind == "nullable")])
        else:
            found = inner[0] if kind == "object" else Type(kind="object", name=name)
        if closer == "]":
            self.expect(">")
        return found


def _union(variants: list[Type]) -> Type:
    real = [variant for variant in variants if variant.name != "null"]
    if len(variants) == 1 or not real:
        return variants[0]
    if len(real) == 1:
        found = real[0]
    elif all(variant.kind == "enum" for variant in real):
        found = Type(kind="enum", values=tuple(value for one in real for value in one.values))
    else:
        found = Type(kind="union", variants=tuple(real))
    return replace(found, nullable=len(real) < len(variants))
