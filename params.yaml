# Settings of the itinerary pipeline. docs/pipeline.md and docs/models.md describe every key.

source:
  kind: simulator             # simulator, logs (searches and bookings) or sessions (already matched)
  searches: inputs/searches   # a file or a folder, as are the next two
  bookings: inputs/bookings
  sessions: inputs/sessions
  layout: flights             # of the sessions: flights, amadeus, or a YAML file in inputs/layouts
  instrument: null            # a column that moves the price and nothing else
  history: []                 # columns that say who is choosing, such as [office]
  clicks: null                # a column of clicks, which only training reads

simulator:
  sessions: 3000              # the paper has 34000
  markets: 100
  walk_away: false            # travellers may book nothing; set match.unbooked too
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
  unbooked: 0                 # the share of walk-aways to keep, as in 0.05, so that models learn conversion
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

plugins: []                   # modules with families of your own, as in [my_models]

# A train stage for each, with its main settings at their defaults. Where one is null, the data decides.
# Add `tune: {seconds: 60}` to a model to search its settings on validation data.
# Another variant of a family takes a name of its own, as in `deep: {family: boosted, max_depth: 8}`.
models:
  cheapest: {}
  shortest: {}
  mnl:
    ridge: null               # the L2 penalty: a number, or auto
    formula: null             # the terms, as in "C(airline) + log(price) + trip_minutes"
    features: null            # given, relative, rivals or curves
    interactions: false       # let tastes vary with the context
  nested:
    ridge: null
    formula: null
    features: null
    nest: null                # carrier, time_of_day, stops or a feature
  lcm:
    ridge: null
    formula: null
    features: null
    n_classes: auto
    max_classes: 4
    seed: 0
  mixed:
    ridge: null
    formula: null
    features: null
    random: null              # as in {price: -lognormal, trip_minutes: normal}
    correlated: false
    draws: null
    seed: 0
  rf:
    trees: 100
    max_depth: 12
    min_leaf: 20
    feature_share: 0.25
    formula: null
    features: null
    seed: 0
  boosted:
    max_trees: 1000
    learning_rate: null
    max_depth: null
    min_child_weight: 3
    l2: 20
    feature_share: null
    monotone_price: true
    formula: null
    features: null
    seed: 0
  pointer:
    width: 32
    max_epochs: null
    batch_size: null
    learning_rate: null
    dropout: null
    formula: null
    features: null
    device: auto              # or cpu, or gpu
    seed: 0
  attention:
    width: 32
    classes: 3
    max_epochs: null
    batch_size: null
    learning_rate: null
    dropout: null
    formula: null
    features: null
    device: auto
    seed: 0
  ensemble:
    members: null             # models and their settings, as in {mnl: {}, boosted: {max_depth: 3}}
    folds: 4
    seed: 0

evaluate:
  bootstrap_draws: 1000
  pricing:                    # for the report, where travellers can book nothing
    where: null               # the seller, as in {carrier: AF}; by default each of the largest carriers
    cost: null                # of one more passenger: a number, or a column among the layout's labels
    per: null                 # offer, market or all
    bounds: null              # multiples of today's fares, as in [0.8, 1.2]
  shortlist: null             # as in {size: 15, value: price}
