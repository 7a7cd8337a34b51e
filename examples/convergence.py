"""The measures of Li, Sra and Jegelka's experiments, for the Ising and DPP examples."""

import numpy as np
from numpy.random import SeedSequence

from xcd.engines.base import Settings
from xcd.engines.mcmc.diagnostics import MIXED, psrf
from xcd.engines.mcmc.engine import McmcEngine

MEASURES = ("error of marginals", "error of conditionals", "PSRF")
DRAWS = 10_000


def exact_marginals(model, name):
    answer = model.marginals(only=name, engine="exact")
    assert answer.guarantee == "exact"
    return np.array([answer[cell].get(True, 0) for cell in answer])


def plot_convergence(panels, label, model, name, thin):
    """Add a curve to each of three panels. The errors are means over items and chains, with no burn-in."""
    marginals = exact_marginals(model, name)
    anchor = int(marginals.argmax())
    conditionals = exact_marginals(model.given(f"{name}[{anchor + 1}]"), name)
    ground = model._problem.ground
    draws = McmcEngine(ground, Settings()).traces(ground.start, DRAWS, thin, SeedSequence(1)).astype(np.float32)
    ends, curves = np.unique(np.geomspace(10, DRAWS, 40).astype(int)), []
    for end in ends:
        seen = draws[:, :end]
        given = seen[:, :, [anchor]]
        estimates = (seen * given).sum(axis=1) / np.maximum(given.sum(axis=1), 1)
        errors = np.abs(seen.mean(axis=1) - marginals).mean(), np.abs(estimates - conditionals).mean()
        curves.append((*errors, psrf(seen.transpose(2, 0, 1)).max()))
    for panel, measure, curve in zip(panels, MEASURES, np.transpose(curves), strict=True):
        panel.plot(ends * thin, curve, label=label)
        panel.set(xscale="log", xlabel="steps", ylabel=measure, yscale="linear" if measure == "PSRF" else "log")
    panels[2].axhline(MIXED, color="grey", linestyle=":", linewidth=1)
    panels[2].set_ylim(0.98, 1.6)
    panels[2].legend(loc="upper right", fontsize="small")
    unmixed = np.flatnonzero(np.array(curves)[:, 2] > MIXED).max(initial=-1) + 1
    mixed = f"after {ends[unmixed] * thin:,} steps" if unmixed < len(ends) else "never"
    print(f"{label}: errors {curves[-1][0]:.4f} and {curves[-1][1]:.4f}; PSRF under {MIXED} {mixed}")
