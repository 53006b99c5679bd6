"""Training and testing SAMOVAR models. The names below are public; the modules are not."""

from samovar_training.loop import train
from samovar_training.recipe import Recipe, load_recipe

__all__ = ["Recipe", "load_recipe", "train"]
