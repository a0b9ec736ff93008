# Settings of the itinerary pipeline. docs/pipeline.md and docs/models.md describe every key.

source:
  kind: simulator             # simulator, logs (searches and bookings) or sessions (already matched)
  searches: inputs/searches   # a file or a folder, as are the next two
  bookings: inputs/bookings
  sessions: inputs/sessions
  layout: flights             # of the sessions: flights, amadeus, or a YAML file in inputs/layouts

simulator:
  sessions: 3000              # the paper has 34000
  seed: 0

extract:
  engine: duckdb              # or spark, with spark_master
  search_layout: auto         # standard, amadeus, or a YAML file in inputs/layouts
  booking_layout: auto        # standard, midt, or a YAML file in inputs/layouts
  max_reject_share: 0.05

match:
  engine: duckdb              # or spark, with spark_master
  window_hours: 24
  min_confidence: 0.5
  rates: {}                   # the worth in EUR of other currencies, as in {USD: 0.92}

split:
  since: null                 # the first and last day of searches to use
  until: null
  test_share: 0.2             # the latest sessions; without times, one fold of the ids
  fold: 0

segment:
  enabled: true
  min_sessions: 20            # thinner markets are served by the pooled model
  shrinkage: auto

# A train stage for each. Add `tune: {seconds: 60}` to a model to search its settings on validation data.
models:
  cheapest: {}
  shortest: {}
  mnl:
    ridge: auto
  nested:
    ridge: auto
  lcm:
    ridge: auto
    n_classes: auto
  rf:
    trees: 100
  boosted:
    monotone_price: true
  pointer:
    seed: 0
  attention:
    seed: 0
  ensemble:
    seed: 0

evaluate:
  bootstrap_draws: 1000
