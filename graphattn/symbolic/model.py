"""The ready model for classifying nodes with a graph's concepts and rules."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from inspect import signature
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphattn.bias import EdgeBias
from graphattn.bias.base import reset_children
from graphattn.bias.inputs import BiasList
from graphattn.errors import InputError, check_count, check_divides, check_share, one_slip_from
from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names, local_name
from graphattn.kg.truths import MIN_TRUTH
from graphattn.logic import RuleLayer, Rules
from graphattn.nn import GraphBiasAttention
from graphattn.ops.contract import sum_dtype
from graphattn.symbolic.checkpoints import WithNamedClasses
from graphattn.symbolic.concept_attention import ConceptAttention, check_rows
from graphattn.symbolic.concept_head import ConceptHead
from graphattn.symbolic.hierarchy import concepts_of

_SURE = 15.0  # Not far beyond this logit, float32 rounds a truth to 1.
_FLOOR = 1e-12  # Keeps the logit of a truth of 0 or 1 finite.
_CHANNELS = 16  # Of a head of the concept attention behind a user's encoder, however wide that is.


class SymbolicAttention(WithNamedClasses):
    """Encoder, biased attention, concept attention, rule layer and decoder::

        h      = W_in x
        h      = elu(GraphBiasAttention(h, edge_index, ...))        num_layers times
        guess  = W_out (h + ConceptAttention(h))
        truth  = RuleLayer(softmax(guess))                          sigmoid if multi_label
        logits = scale * log(truth)                                 logit if multi_label

    >>> kg = KnowledgeGraph.from_triples([("ann", "friend", "bo"), ("bo", "friend", "cy")])
    >>> rules = "t(0.5) :: smoker(X) :- friend(X, Y), smoker(Y)."
    >>> model = SymbolicAttention(8, 16, ["smoker", "abstainer"], kg, rules)
    >>> model(torch.randn(3, 8), kg.to_data().edge_index).shape
    torch.Size([3, 2])

    The decoder learns one positive ``scale``, so it keeps the order of the truths: where a rule
    of weight 1 puts one class above another, so do the logits.

    Args:
        in_channels: The width of ``x``.
        hidden_channels: The width of ``h``, which ``heads`` must divide.
        classes: The names of the result's columns.
        kg: Gives the concepts and grounds the rules. With no classes, concept attention is left
            out.
        rules: Rules over ``classes`` and ``kg``, or their text; node ``n`` is then entity ``n``,
            or ``n_id[n]``. Or a ``graphattn.RuleLayer`` with an output for each class. Its first
            inputs take the guesses, and any further ones take ``evidence``.
        encoder: Your own module for the first two lines. It gets ``x``, then ``edge_index`` if it
            names that or needs a second argument, and the call's other inputs by name. The concept
            attention behind it starts at zero. With ``multi_label``, a ``ConceptHead`` guesses
            those classes that are concepts of ``kg``.
        semiring, k: For the ``RuleLayer`` that is made of ``rules``.
        num_layers: The number of attention layers.
        heads: The number of heads, in them and in the concept attention.
        biases: Each attention layer gets a copy of its own.
        top_k, min_truth: As for ``ConceptAttention``.
        multi_label: A node may be of several classes. Train with
            ``binary_cross_entropy_with_logits`` then, and otherwise with ``cross_entropy``.
        dropout: Applied to ``h`` before each attention layer and after the last.
        **kwargs: For each ``graphattn.GraphBiasAttention``, such as ``edge_dim``. With
            ``strict=False``, a name that nothing knows is no error, in the rules either.
    """

    _order: Tensor

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        classes: Sequence[str],
        kg: KnowledgeGraph | None = None,
        rules: Rules | RuleLayer | str | None = None,
        *,
        encoder: nn.Module | None = None,
        semiring: str | None = None,
        k: int | None = None,
        num_layers: int = 2,
        heads: int = 1,
        biases: Iterable[EdgeBias] = (),
        top_k: int | None = None,
        min_truth: float = MIN_TRUTH,
        multi_label: bool = False,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.in_channels = check_count("in_channels", in_channels)
        self.hidden_channels = width = check_count("hidden_channels", hidden_channels)
        channels = check_divides("heads", heads, "hidden_channels", width)
        check_share("dropout", dropout)
        self.classes = _checked_classes(classes, multi_label)
        self.multi_label, self.dropout = multi_label, dropout
        templates: list[Any] = list(BiasList(biases))

        self.encoder, strict = encoder, kwargs.get("strict", True)
        if encoder is None:
            self.lin_in = nn.Linear(in_channels, width)
            self.convs = nn.ModuleList(
                GraphBiasAttention(width, channels, heads, biases=deepcopy(templates), **kwargs)
                for _ in range(check_count("num_layers", num_layers))
            )
        elif not isinstance(encoder, nn.Module):
            raise InputError(f"encoder is a {type(encoder).__name__}, but it must be a Module.")
        elif unused := [
            *(name for name in kwargs if name != "strict"),
            *["biases"] * bool(templates),
            *["num_layers"] * (num_layers != 2),
        ]:
            raise InputError(f"{unused[0]} is for the built-in encoder. Drop it, or drop encoder.")
        else:
            self._edges_argument, self._takes_ids = _arguments_of(encoder)

        self.concept_attention: ConceptAttention | None = None
        self.concept_head: ConceptHead | None = None
        self._plain_classes = self.classes
        if kg is not None and (concepts := concepts_of(kg, min_truth)):
            narrow = None if encoder is None else _CHANNELS
            self.concept_attention = ConceptAttention(
                width, kg, heads, channels=narrow, top_k=top_k, min_truth=min_truth
            )
            if encoder is not None and multi_label:
                self._plain_classes, order = _columns(self.classes, concepts, strict)
            if self._plain_classes != self.classes:
                self.concept_head = ConceptHead(width, kg, min_truth=min_truth)
                self._register_constant("_order", torch.tensor(order, device="cpu"))
        self.lin_out = nn.Linear(width, len(self._plain_classes)) if self._plain_classes else None
        if isinstance(rules, RuleLayer | None):
            if semiring is not None or k is not None:
                raise InputError("semiring and k are for rules as text or Rules. Drop them.")
        else:
            names = self.classes
            rules = RuleLayer(
                rules, kg, names, names, semiring or "max-product", k=k, strict=strict
            )
        self.rule_layer = None if rules is None else _checked_layer(rules, self.classes)
        self.log_scale = nn.Parameter(torch.zeros(()))
        self._start_plain()

    def reset_parameters(self) -> None:
        """Start all parameters afresh."""
        reset_children(self)
        self._start_plain()

    def _start_plain(self) -> None:
        """The decoder starts by changing nothing, as does the attention behind a user's encoder."""
        nn.init.zeros_(self.log_scale)
        if self.encoder is not None and self.concept_attention is not None:
            for parameter in self.concept_attention.lin_out.parameters():
                nn.init.zeros_(parameter)

    def forward(
        self,
        x: Tensor,
        edge_index: Any = None,
        edge_attr: Tensor | None = None,
        *,
        n_id: Tensor | None = None,
        prior: Tensor | None = None,
        evidence: Tensor | None = None,
        return_concepts: bool = False,
        return_loss: bool = False,
        **inputs: Any,
    ) -> Any:
        """``[N, classes]`` logits, then the concept weights and the loss if they are asked for.

        Args:
            x, edge_index, edge_attr, **inputs: As for ``GraphBiasAttention.forward``, or for your
                ``encoder``. Without ``edge_index``, there are no edges.
            n_id: ``[N]``: each row's entity, in a sampled batch.
            prior: ``[N, classes]`` logits from elsewhere, added to the guess.
            evidence: ``[N, ...]`` truths for the rule layer's inputs after the guesses.
            return_concepts: Also return the ``ConceptWeights``.
            return_loss: Also return how far the rules' constraints are broken, to add to the loss.
        """
        h = self._encode(x, edge_index, edge_attr, n_id, inputs)
        guess, attended = self._guess(self._dropped(h), return_concepts)
        if prior is not None:
            check_rows("prior", prior, len(self.classes), h.size(0))
            guess = guess + prior
        logits, loss = self._reason(guess, evidence, n_id)
        logits = logits * self.log_scale.exp()
        extras = ([attended] if return_concepts else []) + ([loss] if return_loss else [])
        return (logits, *extras) if extras else logits

    def _encode(
        self, x: Tensor, edge_index: Any, edge_attr: Any, n_id: Any, inputs: dict[str, Any]
    ) -> Tensor:
        if edge_index is None and (self.encoder is None or self._edges_argument == "required"):
            edge_index = torch.empty(2, 0, dtype=torch.long, device=self.log_scale.device)
        if self.encoder is not None:
            edges = [edge_index] if edge_index is not None and self._edges_argument else []
            inputs.update(edge_attr=edge_attr if edges else None)
            inputs.update(n_id=n_id if self._takes_ids else None)
            h = self.encoder(x, *edges, **{k: v for k, v in inputs.items() if v is not None})
            check_rows("The encoder's result", h, self.hidden_channels)
            return h
        check_rows("x", x, self.in_channels)
        if n_id is not None and _has_bias_for_ids(self.convs):
            inputs["n_id"] = n_id
        h = self.lin_in(x)
        for conv in self.convs:
            h = F.elu(conv(self._dropped(h), edge_index, edge_attr, **inputs))
        return h

    def _dropped(self, h: Tensor) -> Tensor:
        return F.dropout(h, self.dropout, self.training)

    def _guess(self, h: Tensor, wants_weights: bool) -> tuple[Tensor, Any]:
        attended = None
        if self.concept_attention is not None:
            result = self.concept_attention(h, wants_weights)
            answer, attended = result if wants_weights else (result, None)
            h = h + answer
        elif wants_weights:
            raise InputError("The model has no concepts. Build it with a kg that has classes.")
        parts = [] if self.lin_out is None else [self.lin_out(h)]
        if self.concept_head is None:
            return parts[0], attended
        parts.append(self.concept_head.logits(h).to(h.dtype))
        return torch.cat(parts, dim=1).index_select(1, self._order), attended

    def _reason(self, guess: Tensor, evidence: Tensor | None, n_id: Any) -> tuple[Tensor, Tensor]:
        """The logits of what the rules make of the guess, and the constraints' loss."""
        given = 0 if self.rule_layer is None else len(self.rule_layer.inputs) - len(self.classes)
        if given:
            check_rows("evidence", evidence, given, guess.size(0))
        elif evidence is not None:
            raise InputError("No rule takes evidence. Add its columns to a RuleLayer's inputs.")
        if self.rule_layer is None:
            return guess, guess.new_zeros(())
        entities = self.rule_layer.num_entities
        if n_id is None and entities is not None and entities != guess.size(0):
            raise InputError(
                f"x has {guess.size(0)} rows, but the rules' graph has {entities} entities. Give x "
                "a row for each of kg.entities, or pass n_id, each row's entity."
            )

        exact = guess.to(sum_dtype(guess.dtype))
        if self.multi_label:
            truth = _bounded(exact).sigmoid()
        else:
            truth = _bounded(exact.log_softmax(dim=1)).exp()
        if evidence is not None:
            truth = torch.cat([truth, evidence.to(truth.dtype)], dim=1)
        truth, loss = self.rule_layer(truth, n_id=n_id, return_loss=True)
        logits = (truth + _FLOOR).log()
        if self.multi_label:
            logits = logits - (1 - truth + _FLOOR).log()
        return logits.to(guess.dtype), loss

    def _class_names(self) -> Sequence[str]:
        return self.classes

    def _class_rows(self) -> dict[str, Sequence[str]]:
        keys = ("lin_out.weight", "lin_out.bias") if self._plain_classes else ()
        return dict.fromkeys(keys, self._plain_classes)


def _arguments_of(encoder: nn.Module) -> tuple[str | None, bool]:
    """Whether an encoder's edges are ``"required"`` or ``"optional"``, and whether it takes ids."""
    parameters = signature(getattr(encoder, "_orig_mod", encoder).forward).parameters
    edges = "optional" if any(p.kind is p.VAR_POSITIONAL for p in parameters.values()) else None
    for second in list(parameters.values())[1:2]:
        if second.kind is second.POSITIONAL_OR_KEYWORD and second.name != "n_id":
            if second.default is second.empty:
                edges = "required"
            elif second.name in ("edge_index", "adj_t"):
                edges = "optional"
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return edges, "n_id" in parameters or (takes_any and _has_bias_for_ids(encoder))


def _has_bias_for_ids(model: nn.Module) -> bool:
    return any(isinstance(m, BiasList) and "n_id" in m.input_names() for m in model.modules())


def _columns(
    classes: tuple[str, ...], concepts: Names, strict: bool
) -> tuple[tuple[str, ...], list[int]]:
    """The classes that are no concepts, and each class's place among those and the concepts."""
    found = {name: concepts.find(name) for name in classes}
    plain = {name: n for n, name in enumerate(name for name in classes if found[name] is None)}
    others = sorted(set(range(len(concepts))) - set(found.values()))
    unlisted = {local_name(concepts[each]).casefold(): each for each in others}
    for name in plain if strict else ():
        if meant := one_slip_from(local_name(name).casefold(), unlisted):
            raise InputError(
                f"{name!r} is not a concept of the graph. Did you mean "
                f"{concepts.short(unlisted[meant])!r}? If not, pass strict=False."
            )
    return tuple(plain), [plain[n] if c is None else len(plain) + c for n, c in found.items()]


def _bounded(logits: Tensor) -> Tensor:
    """Clamped, but with the gradient let through, so that a sure mistake can still be unlearned."""
    zeros = (logits - logits.detach()).nan_to_num()  # An infinite logit would leave NaN.
    return logits.detach().clamp(-_SURE, _SURE) + zeros


def _checked_classes(classes: Sequence[str], multi_label: bool) -> tuple[str, ...]:
    names = tuple(classes) if isinstance(classes, Iterable) and not isinstance(classes, str) else ()
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"classes is {classes!r}, but it must list a name for each column.")
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"classes holds {repeated!r} twice. Drop one.")
    if len(names) == 1 and not multi_label:
        raise InputError("One class leaves no choice. Name another, or pass multi_label=True.")
    return names


def _checked_layer(rules: RuleLayer, classes: tuple[str, ...]) -> RuleLayer:
    if len(rules.outputs) != len(classes) or len(rules.inputs) < len(classes):
        raise InputError(
            f"The RuleLayer has {len(rules.inputs)} inputs and {len(rules.outputs)} outputs, but "
            f"there are {len(classes)} classes. Give it an input and an output for each."
        )
    for names in (rules.inputs[: len(classes)], rules.outputs):
        if any(name != own and name in classes for name, own in zip(names, classes, strict=True)):
            raise InputError("The RuleLayer has the classes in another order. Use one order.")
    return rules
