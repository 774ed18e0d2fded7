"""A user's own ``nn.Module`` for F and for C, made fit for MC-dropout sampling."""

import copy

import torch
from torch import Tensor, nn

from lab.errors import ConfigError
from lab.models.dropout import Block, Dropout, Stack
from lab.models.model import Model
from lab.objectives.base import Objective

_DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)


def _layers(module: nn.Module) -> list[nn.Module]:
    """``module`` as layers in order. One that is not a plain sequence stays whole."""
    if isinstance(module, _DROPOUTS):
        return [Dropout(module.p, elementwise=type(module) is nn.Dropout)]
    if type(module) is nn.Sequential:
        return [layer for child in module for layer in _layers(child)]
    inner = [name for name, layer in module.named_modules() if isinstance(layer, _DROPOUTS)]
    for name in inner:
        module.set_submodule(name, _layers(module.get_submodule(name))[0])
    return [Block(module) if inner else module]


def custom_model(networks: tuple[nn.Module, nn.Module], example: Tensor, objective: Objective, dropout: float) -> Model:
    """A model from copies of F and C. If neither has dropout, a layer at the rate ``dropout`` goes between them."""
    if not isinstance(networks, tuple | list) or len(networks) != 2:
        raise ConfigError("Give networks as a pair (F, C): the feature extractor, and the classifier on top of it.")
    f, c = (_layers(copy.deepcopy(network).cpu()) for network in networks)
    if not any(isinstance(layer, Dropout | Block) for layer in (*f, *c)):
        c.insert(0, Dropout(dropout))
    extractor, classifier = Stack(*f).eval(), Stack(*c).eval()
    try:
        with torch.no_grad():
            logits = classifier(features := extractor(example))
    except RuntimeError as error:
        raise ConfigError(f"The networks do not run on inputs of shape {tuple(example.shape)}: {error}") from error
    if features.ndim != 2:
        raise ConfigError(f"F gives shape {tuple(features.shape)}, and must give a vector an input. Add nn.Flatten().")
    if logits.shape != (len(example), classes := objective.width):
        raise ConfigError(f"C gives shape {tuple(logits.shape)}, and must give {classes} logits, one for each class.")
    return Model(extractor, classifier, features.shape[1], objective)
