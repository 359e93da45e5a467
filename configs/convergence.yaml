# The paper's convergence study (section 4.1.5, Figure 6): 8 horizons x 2 methods, 20 times.
extends: paper
network: {depth: 8, width: 64, ensemble: 1}
sweep:
  replicates: 20
  grid:
    model.method: [one-step, two-step]
    simulation.horizon: [1000, 2000, 4000, 8000, 16000, 32000, 64000, 128000]
