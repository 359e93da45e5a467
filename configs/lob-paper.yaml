# Section 4.2 of the paper: market orders given imbalance, last sign and a spread capped at 3 ticks.
#   hawkesdl ingest data/* --config lob-paper
#   hawkesdl fit lob-paper
domain: markets

ingest:
  hours: 09:05-17:25  # on the exchange's clock; a feed in UTC also needs time_zone, such as Europe/Paris
  spread_cap: 3
  merge_tolerance: 0
  covariates: basic

history:
  enabled: false

model:
  method: two-step
  # Every ingest writes capped_spread, so the cap holds on orders that were ingested without this config too.
  type_covariates: [imbalance, last_sign, capped_spread]
  mark_covariates: [imbalance, last_sign, capped_spread]

network:
  depth: 8
  width: 64
  ensemble: 1
