"""The types of vectors, for modules that must work where the encoder's runtime is missing."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Embed: TypeAlias = Callable[[Sequence[str]], Floats]
"""Gives a row for each text."""
