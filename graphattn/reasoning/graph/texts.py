"""What a graph says about each entity in words, as TF-IDF vectors. Nothing is learned or
fetched."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack

from graphattn.kg import KnowledgeGraph
from graphattn.kg.iris import is_blank
from graphattn.kg.names import local_name
from graphattn.kg.statements import numbering
from graphattn.kg.vocabulary import XSD

_GRAM = 4  # Letters. Words that share such runs share a stem, in any language.
_MAX_LETTERS = 2000  # Of an entity's text. What follows is left out.
# All but spaces and punctuation. `\w` would split words at the vowel signs of many scripts.
_WORD = re.compile(r"[^\s\0-/:-@\[-`{-\xbf\u2000-\u206f\u3000-\u303f]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NO_TEXT = re.compile(r"\w+://\S*|[\W\d]*")  # Addresses, numbers and dates.


class Texts:
    """Each table has a row for each entity, and an empty last one for any entity beyond those.

    Attributes:
        whole, of_names: unit vectors over words and their runs of letters.
        words: 1 for each word in an entity's text.
        name_words: each word's share of an entity's name, rare words counting more.
    """

    def __init__(self, kg: KnowledgeGraph, texts: dict[int, str]) -> None:
        entities, vocabulary = kg.entities, numbering()
        names = [
            "" if is_blank(name) else entities.label(i) or _HUMP.sub(" ", local_name(name))
            for i, name in enumerate(entities)
        ]
        said = [f"{name} {texts.get(i, '')}" for i, name in enumerate(names)]
        found = [[_words(text) for text in (*each, "")] for each in (said, names)]
        ids = [[[vocabulary[word] for word in words] for words in each] for each in found]
        self.vocabulary = list(vocabulary)
        self.words, of_names = (_table(each, len(vocabulary)) for each in ids)

        runs = numbering()
        grams = _table([[runs[run] for run in _runs(word)] for word in vocabulary], None)
        self._rarity = _rarity(self.words)
        words, letters = _unit(self.words), _unit((self.words @ grams).sign())
        self.whole = csr_array(hstack([words, letters]) / 2**0.5)
        self.of_names = _unit((of_names @ grams).sign())
        weighted = of_names @ diags_array(self._rarity)
        self.name_words = csr_array(diags_array(1 / (weighted.sum(1) + 1e-9)) @ weighted)
        self._by_term = {
            name: csr_array(getattr(self, name).T)
            for name in ("whole", "of_names", "words", "name_words")
        }

    @staticmethod
    def of(kg: KnowledgeGraph) -> "Texts | None":
        """None if the graph has no text."""
        texts: dict[int, str] = defaultdict(str)
        for subject, literal in kg.attribute_array[:, ::2].tolist():
            text, datatype, _ = kg.literals[literal]
            is_text = datatype in ("", XSD + "string") and not _NO_TEXT.fullmatch(text)
            if is_text and len(texts[subject]) < _MAX_LETTERS:
                texts[subject] += f" {text[:_MAX_LETTERS]}"
        return Texts(kg, texts) if texts else None

    def rows(self, table: str, entities: np.ndarray) -> csr_array:
        return getattr(self, table)[entities.clip(max=self.words.shape[0] - 1)]

    def against(self, rows: csr_array, table: str) -> np.ndarray:
        """The product of each of ``rows`` with each row of a table."""
        return (rows @ self._by_term[table]).toarray()

    def shared_words(self, one: int, others: np.ndarray) -> list[str]:
        """The words of one entity's text that the others' have too, the rarest first."""
        own, theirs = (self.rows("words", np.array(each)).indices for each in ([one], others))
        shared = np.intersect1d(own, theirs)
        return [self.vocabulary[word] for word in shared[np.argsort(-self._rarity[shared])]]


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _runs(word: str) -> list[str]:
    marked = f" {word} "
    return [marked[start : start + _GRAM] for start in range(max(len(marked) - _GRAM, 0) + 1)]


def _table(rows: Iterable[list[int]], width: int | None) -> csr_array:
    """1 at each of a row's ids."""
    distinct = [sorted(set(row)) for row in rows]
    ids = np.array([each for row in distinct for each in row], np.int32)
    starts = np.cumsum([0, *map(len, distinct)])
    shape = len(distinct), width or int(ids.max(initial=0)) + 1
    return csr_array((np.ones(len(ids), np.float32), ids, starts), shape=shape)


def _rarity(table: csr_array) -> np.ndarray:
    return np.log(table.shape[0] / (table.sum(0) + 0.5)).astype(np.float32)


def _unit(table: csr_array) -> csr_array:
    weighted = table @ diags_array(_rarity(table))
    return csr_array(diags_array(1 / np.sqrt(weighted.power(2).sum(1) + 1e-9)) @ weighted)
