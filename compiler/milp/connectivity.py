"""Required connectivity: all at once as a flow, or cut by cut as solutions break it."""

from __future__ import annotations

from dataclasses import dataclass

from xcd.compiler.milp.linear import Linear, total
from xcd.compiler.milp.parity import Equations
from xcd.compiler.milp.program import Program


@dataclass(frozen=True)
class Network:
    """The `edges` whose `picks` hold must join the vertices `0..vertices - 1`."""

    vertices: int
    edges: tuple[tuple[int, int], ...]
    picks: tuple[Linear, ...]

    def add_flow(self, program: Program) -> None:
        """Vertex 0 sends one unit to each other vertex. Where there is a cycle, one solution has many flows."""
        links: dict[tuple[int, int], list[Linear]] = {}
        for (a, b), pick in zip(self.edges, self.picks, strict=True):
            links.setdefault((min(a, b), max(a, b)), []).append(pick)
        most = self.vertices - 1
        inflows: list[list[Linear]] = [[] for _ in range(self.vertices)]
        for (a, b), picks in links.items():
            flow = program.column("_flow", -most if a else 0, most, integer=False)
            program.at_most(flow, most * total(picks))
            program.at_least(flow, -most * total(picks))
            inflows[a].append(-flow)
            inflows[b].append(flow)
        for inflow in inflows[1:]:
            program.equal(total(inflow), 1)

    def add_cuts(self, program: Program, point: list[int], equations: Equations) -> bool:
        """Requires an edge out of each component of `point`. False if it is connected."""
        from scipy.cluster.hierarchy import DisjointSet

        components = DisjointSet(range(self.vertices))
        for edge, pick in zip(self.edges, self.picks, strict=True):
            if pick.at(point):
                components.merge(*edge)
        if components.n_subsets == 1:
            return False
        for inside in components.subsets():
            ends = zip(self.edges, self.picks, strict=True)
            crossing = total(pick for (a, b), pick in ends if (a in inside) != (b in inside))
            # A tour that leaves a set also returns to it, and the degree rows prove that.
            program.at_least(crossing, 2 if equations.prove_even(crossing) else 1)
        return True
