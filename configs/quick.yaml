# A small sweep of the paper's example, which ends in under a minute: 3 depths x 3 widths x 2 methods, 3 times.
extends: paper
simulation: {horizon: 8000}
network: {depth: 4, width: 32, ensemble: 1} # where --grid leaves them out
sweep:
  replicates: 3
  grid:
    model.method: [one-step, two-step]
    network.depth: [1, 2, 4]
    network.width: [4, 16, 64]
