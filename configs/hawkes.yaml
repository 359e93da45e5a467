# A four-type Hawkes process: each event raises the rate of its own type and of two others.
# An event of `source` triggers `branching` events on average, about 1 / `decay` seconds later.
simulation:
  horizon: 25000 # about 4 events a second
  types:
    0:
      intensity: 0.5
      excitation:
        - {source: 0, branching: 0.3, decay: 2}
        - {source: 1, branching: 0.1, decay: 2}
        - {source: 2, branching: 0.05, decay: 2}
    1:
      intensity: 0.4
      excitation:
        - {source: 0, branching: 0.1, decay: 2}
        - {source: 1, branching: 0.3, decay: 2}
        - {source: 3, branching: 0.1, decay: 2}
    2:
      intensity: 0.6
      excitation:
        - {source: 0, branching: 0.15, decay: 2}
        - {source: 2, branching: 0.25, decay: 2}
        - {source: 3, branching: 0.1, decay: 2}
    3:
      intensity: 0.5
      excitation:
        - {source: 1, branching: 0.1, decay: 2}
        - {source: 2, branching: 0.15, decay: 2}
        - {source: 3, branching: 0.25, decay: 2}
history:
  enabled: true # a fit of this config reads decayed counts of earlier events
