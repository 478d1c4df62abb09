"""Two changes to all linear maps of a model: a fresh start, and 8-bit weights."""

from typing import TypeVar

from torch.nn import Linear, Module, init

from graphattn.errors import InputError, check_choice, require_extra

Model = TypeVar("Model", bound=Module)


def initialize(model: Model, scheme: str = "xavier") -> Model:
    """Draw every ``torch.nn.Linear`` weight anew, zero its bias, and return the model.

    The variance is ``2 / (fan_in + fan_out)`` for ``"xavier"`` and ``2 / fan_in`` for ``"he"``.
    """
    check_choice("scheme", scheme, ("xavier", "he"))
    for linear in _linear_maps(model):
        if scheme == "xavier":
            init.xavier_uniform_(linear.weight)
        else:
            init.kaiming_normal_(linear.weight, nonlinearity="relu")
        if linear.bias is not None:
            init.zeros_(linear.bias)
    return model


def quantize_int8(model: Model, *, activations: bool = False) -> Model:
    """Give every ``torch.nn.Linear`` 8-bit weights through torchao, in place, for inference.

    With ``activations``, their inputs are rounded too, each token by itself, and the products are
    taken in integers. Attention itself stays in floating point. Returns the model, in eval mode.
    """
    _linear_maps(model)
    ao = require_extra("torchao.quantization", "int8")
    config = ao.Int8DynamicActivationInt8WeightConfig if activations else ao.Int8WeightOnlyConfig
    ao.quantize_(model, config(set_inductor_config=False))  # Its default changes global settings.
    return model.eval()


def _linear_maps(model: Module) -> list[Linear]:
    found = [module for module in model.modules() if isinstance(module, Linear)]
    if not found:
        raise InputError(
            f"{type(model).__name__} holds no torch.nn.Linear, so nothing would change. PyG's own "
            "Linear, which the graph layers use, is another class."
        )
    return found
