"""The ways in which truths can combine, as users name them."""

from graphattn.errors import InputError, check_choice, check_count
from graphattn.logic.language.rule_set import RuleSet

SEMIRINGS = ("max-product", "max-min", "noisy-or", "exact", "top-k")
PROBABILISTIC = ("exact", "top-k")
_DEFAULT_K, _MAX_K = 3, 1_000_000


def checked_k(semiring: str, k: int | None, rules: RuleSet | None = None) -> int:
    """The number of proofs that a fact keeps, once both options are known to fit the rules."""
    check_choice("semiring", semiring, SEMIRINGS)
    if rules is not None and rules._evidence and semiring not in PROBABILISTIC:
        raise InputError(
            f"evidence conditions probabilities, but {semiring!r} gives fuzzy truths. Use "
            "semiring='exact' or 'top-k', or leave the evidence out."
        )
    if k is None:
        return _DEFAULT_K
    if semiring != "top-k":
        raise InputError(f"k counts the proofs of semiring='top-k', but this is {semiring!r}.")
    return min(check_count("k", k), _MAX_K)


def no_cycles() -> InputError:
    return InputError(
        "these rules run round a cycle, where 'noisy-or' would let a truth support itself. Use "
        "semiring='exact', or 'top-k' if that is too large."
    )


def impossible_evidence(semiring: str) -> InputError:
    return InputError(
        "the evidence has probability 0: it contradicts itself or the rules. Drop some of it."
        + " Or it is too unlikely for 'top-k': use semiring='exact'." * (semiring == "top-k")
    )
