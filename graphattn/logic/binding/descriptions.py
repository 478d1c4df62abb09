"""Short names for entities, with class expressions much as Protégé shows them."""

from functools import cached_property

from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import local_name
from graphattn.kg.schema import Schema, schema_word

_RESTRICTIONS = {
    "owl:someValuesFrom": "some",
    "owl:allValuesFrom": "only",
    "owl:hasValue": "value",
    "owl:minCardinality": "min",
    "owl:maxCardinality": "max",
    "owl:cardinality": "exactly",
    "owl:minQualifiedCardinality": "min",
    "owl:maxQualifiedCardinality": "max",
    "owl:qualifiedCardinality": "exactly",
}
_PREFIXES = {"owl:complementOf": "not", "owl:inverseOf": "inverse"}
_LISTS = {"owl:intersectionOf": " and ", "owl:unionOf": " or ", "owl:oneOf": ", "}
_MAX_DEPTH, _MAX_ITEMS = 3, 5


class Descriptions:
    def __init__(self, kg: KnowledgeGraph, schema: Schema) -> None:
        self._kg = kg
        self._schema = schema

    def of(self, entity: int, depth: int = 0) -> str:
        """Such as ``Plant``, or ``eats only (Plant or Fungus)`` for a blank node."""
        name = self._kg.entities[entity]
        if not name.startswith("_:"):
            return schema_word(name) or local_name(name)
        if entity not in self._expressions or depth > _MAX_DEPTH:
            return name
        word, value = self._expressions[entity]
        if word in _LISTS:
            text = self.listed(self._schema.members(int(value)) or [], _LISTS[word], depth)
            if word == "owl:oneOf":
                return f"{{{text}}}"
        else:
            text = value if isinstance(value, str) else self.of(value, depth + 1)
            on = [self.of(each, depth + 1) for each in self._schema.of(entity, "owl:onProperty")]
            within = [self.of(each, depth + 1) for each in self._schema.of(entity, "owl:onClass")]
            text = " ".join([*on, (_RESTRICTIONS | _PREFIXES)[word], text, *within])
        return f"({text})" if depth else text

    def listed(self, items: list[int], between: str = ", ", depth: int = 0) -> str:
        shown = [self.of(item, depth + 1) for item in items[:_MAX_ITEMS]]
        return between.join(shown + ["..."] * (len(items) > _MAX_ITEMS))

    @cached_property
    def _expressions(self) -> dict[int, tuple[str, int | str]]:
        found: dict[int, tuple[str, int | str]] = {}
        for word in (*_RESTRICTIONS, *_PREFIXES, *_LISTS):
            found |= {node: (word, value) for node, value in self._schema.pairs(word).tolist()}
            if word in _RESTRICTIONS:
                found |= {node: (word, value.text) for node, value in self._schema.values(word)}
        return found
