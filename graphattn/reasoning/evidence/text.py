"""Labels and descriptions as a source."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from scipy.sparse import csr_array

from graphattn.reasoning.evidence.peers import PEERS, Votes
from graphattn.reasoning.evidence.source import Evidence, Features, Proposal, Source, telling
from graphattn.reasoning.explanation.naming import Naming
from graphattn.reasoning.explanation.result import LiteralReason
from graphattn.reasoning.graph.index import Graph
from graphattn.reasoning.graph.texts import Texts

_NEIGHBOURS = 16  # Of the query's entity, whose texts an answer's is compared with.
_SHOWN_WORDS = 5


@dataclass(frozen=True)
class Text(Source):
    name = "text"
    weights: ClassVar = {
        "alike": 2.0,
        "likest": 0.5,
        "names alike": 1.0,
        "names the answer": 3.0,
        "named by the answer": 2.0,
        "like the neighbours": 1.0,
        "text peers": 1.0,
    }
    weighs_features_apart = True

    texts: Texts
    graph: Graph

    def propose(self, queries: np.ndarray) -> Proposal:
        tables = self._tables(queries)
        best = {name: _best(table) for name, table in tables.items()}
        votes = self._votes(queries, tables["alike"], best["alike"])
        listed = [(votes.row, votes.answer), *(each[:2] for each in best.values())]

        def describe(evidence: Evidence) -> Features:
            candidates = evidence.candidates
            at = candidates.query, candidates.entity.clip(max=self.texts.words.shape[0] - 1)
            row, entity, rank = best["alike"]
            likest = np.bincount(
                candidates.find(row, entity), 1 / (1 + rank) ** 0.5, len(candidates)
            )
            found = {name: table[at] for name, table in tables.items()}
            return found | {"likest": likest, "text peers": votes.feature(candidates)}

        return Proposal(listed, describe)

    def reasons(
        self, query: np.ndarray, naming: Naming, lifts: dict[str, float]
    ) -> Iterator[LiteralReason]:
        entity, _, answer = query.tolist()
        one, other = naming.entity(entity), naming.entity(answer)

        def shared(first: int, others: list[int] | np.ndarray) -> str:
            words = self.texts.shared_words(first, np.array(others, int))[:_SHOWN_WORDS]
            return ", ".join(map(repr, words)) or "parts of words"

        if lift := telling(lifts, "names the answer"):
            yield LiteralReason(lift, f"The text of {one} names {other}.")
        if lift := telling(lifts, "named by the answer"):
            yield LiteralReason(lift, f"The text of {other} names {one}.")
        if lift := telling(lifts, "alike", "likest", "names alike"):
            words = shared(entity, [answer])
            yield LiteralReason(lift, f"The texts of {one} and {other} share {words}.")
        if lift := telling(lifts, "like the neighbours"):
            neighbours = self.graph.target[self.graph.edges_of(query[:1], _NEIGHBOURS)[1]]
            said = f"The texts of {other} and of {one}'s neighbours"
            yield LiteralReason(lift, f"{said} share {shared(answer, neighbours)}.")
        if lift := telling(lifts, "text peers"):
            alike = self._tables(query[None])["alike"]
            for peer in self._votes(query[None], alike, _best(alike)).best_for(answer):
                said = f"The texts of {one} and {naming.entity(peer)}"
                fact = naming.fact(np.array([peer, *query[1:]]))
                yield LiteralReason(lift, f"{said} share {shared(entity, [peer])}, and {fact}.")

    def _tables(self, queries: np.ndarray) -> Features:
        """For each feature that compares two texts, its value for every entity: ``[B, N + 1]``."""
        texts, entities = self.texts, queries[:, 0]
        row, edge = self.graph.edges_of(entities, _NEIGHBOURS)
        share = 1 / np.bincount(row)[row] ** 0.5
        mean = csr_array((share, (row, np.arange(len(row)))), (len(queries), len(row)), "f")
        around = mean @ texts.rows("whole", self.graph.target[edge])
        tables = {
            "alike": texts.against(texts.rows("whole", entities), "whole"),
            "names alike": texts.against(texts.rows("of_names", entities), "of_names"),
            # Half a name says far less than half of what the whole does.
            "names the answer": texts.against(texts.rows("words", entities), "name_words") ** 3,
            "named by the answer": texts.against(texts.rows("name_words", entities), "words") ** 3,
            "like the neighbours": texts.against(around, "whole"),
        }
        last = texts.words.shape[0] - 1
        tables["like the neighbours"][row, self.graph.target[edge].clip(max=last)] = 0
        for table in tables.values():  # Each entity is like itself, which says nothing.
            table[np.arange(len(queries)), entities.clip(max=last)] = 0
        return tables

    def _votes(self, queries: np.ndarray, alike: np.ndarray, best: tuple[np.ndarray, ...]) -> Votes:
        row, peer, _ = best
        return Votes.of(self.graph, queries, row, peer, 10 * alike[row, peer] ** 2)


def _best(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(row, column, rank from 0) for the highest values of each row that are above 0."""
    values, columns = map(np.asarray, torch.from_numpy(table).topk(min(PEERS, table.shape[1])))
    row, rank = np.nonzero(values > 0)
    return row, columns[row, rank], rank
