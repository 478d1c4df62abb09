"""``SymbolicAttention`` on top of the first guess, trained for as long as held-out labels gain."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattn.bias import RelationBias
from graphattn.kg import KnowledgeGraph
from graphattn.logic import Atom, Rule, RuleLayer, Rules, Variable
from graphattn.symbolic import SymbolicAttention

_FOLDS = 5
_WIDTH, _HEADS = 16, 2
_BATCH = 256
_CHECK_EVERY = 5
_FIRST_WEIGHT = 0.01  # Of a rule: at first, it leaves the guess as it is.
_SHARPNESSES = (1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 6.5, 8.0, 10.0, 13.0)


class Cases(NamedTuple):
    """Entities as the network sees them: ``[N, classes]`` scores and ``[N, paths, classes]``."""

    scores: Tensor
    votes: Tensor

    def rows(self, chosen: Tensor) -> "Cases":
        return Cases(self.scores[chosen], self.votes[chosen])


class Committee:
    """A network for each fold, all stopped at the step where the held-out loss was least.

    Attributes:
        steps: That step. At 0, the networks pass the first guess on.
        accuracy: On the held-out folds.
    """

    def __init__(
        self,
        cases: Cases,
        y: Tensor,
        labels: Sequence[str],
        kg: KnowledgeGraph | None,
        *,
        rules: bool,
        max_steps: int,
    ) -> None:
        self._sharpness = min(
            _SHARPNESSES, key=lambda t: F.cross_entropy(t * cases.scores, y).item()
        )
        paths = cases.votes.size(1)
        self._model = SymbolicAttention(
            *(len(labels), _WIDTH, labels, kg),
            rules=_shared_label_rules(len(labels), paths) if rules else None,
            num_layers=1,
            heads=_HEADS,
            biases=[RelationBias(paths)],
        )
        checks = sorted({*range(0, max_steps, _CHECK_EVERY), max_steps})
        losses, hits = torch.zeros(2, len(checks))
        states = []
        for held_out in _folds(y):
            states.append(self._fit(cases.rows(~held_out), y[~held_out], checks))
            for place, state in enumerate(states[-1]):
                logits = self._logits_at(state, cases.rows(held_out))
                losses[place] += F.cross_entropy(logits, y[held_out], reduction="sum")
                hits[place] += (logits.argmax(dim=1) == y[held_out]).sum()
        best = int(losses.argmin())
        self.steps, self.accuracy = checks[best], hits[best].item() / len(y)
        self._states = [each[best] for each in states]

    def probabilities(self, cases: Cases) -> Tensor:
        """``[N, classes]``, averaged over the networks."""
        return torch.stack([self._logits_at(s, cases).softmax(dim=1) for s in self._states]).mean(0)

    def _fit(self, cases: Cases, y: Tensor, checks: list[int]) -> list[dict[str, Tensor]]:
        """Train afresh, and return the parameters as they were at each of the steps ``checks``."""
        model = self._model
        model.reset_parameters()
        for parameter in model.lin_out.parameters():
            torch.nn.init.zeros_(parameter)
        rule_weights = [] if model.rule_layer is None else list(model.rule_layer.parameters())
        others = [p for name, p in model.named_parameters() if not name.startswith("rule_layer")]
        groups = [{"params": others, "weight_decay": 1e-2}, {"params": rule_weights, "lr": 0.15}]
        optimizer = torch.optim.Adam(groups, lr=0.01, foreach=True)
        states = [deepcopy(model.state_dict())]
        for step in range(1, checks[-1] + 1):
            batch = torch.randperm(len(y))[:_BATCH].sort().values
            optimizer.zero_grad()
            F.cross_entropy(self._logits(cases.rows(batch)), y[batch]).backward()
            optimizer.step()
            if step in checks:
                states.append({name: t.clone() for name, t in model.state_dict().items()})
        return states

    @torch.no_grad()
    def _logits_at(self, state: dict[str, Tensor], cases: Cases) -> Tensor:
        self._model.load_state_dict(state)
        return self._logits(cases)

    def _logits(self, cases: Cases) -> Tensor:
        """A node for each label comes first, with an edge to each entity for each path's vote."""
        first = cases.scores.size(1)
        entity, path, label = cases.votes.nonzero().t()
        has_rules = self._model.rule_layer is not None
        logits = self._model(
            torch.cat([torch.eye(first), cases.scores]),
            torch.stack([label, first + entity]),
            edge_type=path,
            edge_bias=cases.votes[entity, path, label].log(),
            prior=F.pad(self._sharpness * cases.scores, (0, 0, first, 0)),
            evidence=F.pad(cases.votes.flatten(1), (0, 0, first, 0)) if has_rules else None,
        )
        return logits[first:]


def _shared_label_rules(labels: int, paths: int) -> RuleLayer:
    """For each path and label: an entity has the label if those at the end of the path have it."""
    x = (Variable("X"),)
    classes = [f"label{label}" for label in range(labels)]
    met = [(name, f"{name}_along{path}") for path in range(paths) for name in classes]
    rules = Rules(
        Rule(Atom(name, x), (Atom(vote, x),), weight=_FIRST_WEIGHT, learned=True)
        for name, vote in met
    )
    return RuleLayer(rules, None, [*classes, *(vote for _, vote in met)], classes, "noisy-or")


def _folds(y: Tensor) -> list[Tensor]:
    """Masks that share out each class evenly."""
    shuffled = torch.randperm(len(y))
    place = shuffled[y[shuffled].argsort(stable=True)].argsort()
    return [place % _FOLDS == fold for fold in range(min(_FOLDS, len(y)))]
