"""What variables and their scopes remember about a graph."""

from __future__ import annotations

import threading
from collections import Counter
from typing import TYPE_CHECKING

from flowstone._variables.scope_names import ScopeNames

if TYPE_CHECKING:
    from flowstone._framework.graph import Graph
    from flowstone._framework.operation import Operation
    from flowstone._variables.partitioned import PartitionedVariable
    from flowstone._variables.scope import VariableScope
    from flowstone._variables.variable import Variable


class ThreadScopes(threading.local):
    def __init__(self) -> None:
        self.current: VariableScope | None = None
        self.names = ScopeNames()


class GraphState:
    def __init__(self) -> None:
        self.shared: dict[str, Variable] = {}  # what get_variable has made, by full name
        self.partitioned: dict[str, PartitionedVariable] = {}  # their parts are in `shared`
        self.owners: dict[Operation, Variable] = {}  # global and local variables, by node
        self.scopes = ThreadScopes()
        self.layer_counts: Counter[str] = Counter()  # of unnamed layers, by their default name


def state_of(graph: Graph) -> GraphState:
    # It lives on the graph: its variables refer to that, so a weak dictionary would never let go.
    attributes = vars(graph)
    state: GraphState = attributes.get("_variable_state") or attributes.setdefault(
        "_variable_state", GraphState()
    )
    return state
