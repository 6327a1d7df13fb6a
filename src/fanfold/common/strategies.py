"""The one list of MULTI_INTENT's strategies, for the compiler, the settings and the planner."""

from typing import Literal, TypeAlias

ConcreteStrategy: TypeAlias = Literal[
    "primary_queue", "sequential", "parallel", "disambiguate", "graph"
]
MultiIntentStrategy: TypeAlias = Literal[ConcreteStrategy, "auto"]
"""What an author may declare. Planning resolves `auto` to a concrete strategy."""
