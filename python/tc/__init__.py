"""Plan and train a PyTorch model with the tc compiler. The manual is docs/python.md."""

from ._plan import Plan, plan
from ._process import Error
from ._step import Loss, Step, compile

__all__ = ["Error", "Loss", "Plan", "Step", "compile", "plan"]
