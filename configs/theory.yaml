# The network class of section 3, for `hawkesdl fit theory` and `hawkesdl sweep theory`.
extends: paper
model: {method: ratio}
network:
  depth: 4
  width: 32
  ensemble: 1
  activation: relu
  linear_last: false # (3.1) activates every hidden layer
  max_weight: 1
  max_nonzero: 400 # s
  max_output: 3 # F
sweep:
  replicates: 10
  smoothness: [2] # beta
  dimensions: [2] # t
  grid:
    simulation.horizon: [1000, 4000, 16000, 64000]
