# Settings of the hotel pipeline. docs/hotels.md describes every key. Paths start from this folder.

source:
  kind: simulator                    # simulator, or events in the layout of Expedia's train.csv
  events: inputs/events              # a file or a folder
  destinations: inputs/destinations  # a file like destinations.csv, or a folder; an empty folder for none

simulator:
  rows: 8000
  seed: 0

split:
  by: time                           # time: test on the latest events; user: on one fold of the users
  test_share: 0.2
  fold: 1                            # by user: those whose user_id % (1 / test_share) is this

study:
  rows: 100000                       # the downsample that the PCA figures describe
  components: 12

plugins: []                          # modules with families of your own, as in [my_models]

# A train stage for each, with its main settings at their defaults. Where one is null, the data decides.
# Where an SVM's setting is a list, a k-fold sweep picks from it.
# Another variant of a family takes a name of its own, as in `deep: {family: boosted, max_depth: 8}`.
models:
  popularity:
    smoothing: 8
    click_weight: 0.15
  naive-bayes:
    components: 12
  softmax:
    components: 12
    C: 1
  svm-linear:
    components: 12
    C: [0.01, 1]
  svm-poly:
    components: 12
    degree: [2, 3, 4]
    gamma: [0.02, 0.08]
    C: [0.01, 0.1]
    landmarks: 100
  svm-rbf:
    components: 12
    gamma: [0.01, 0.05, 0.25]
    C: [0.1, 1]
    landmarks: 100
  cosine:
    neighbours: 50
    tau: 50
  jaccard:
    neighbours: 50
    tau: 50
  boosted:
    candidates: 25
    click_weight: 0.5
    networks: null
    max_trees: null
    learning_rate: null
    max_depth: 5
    min_child_weight: 10
    l2: 50
    feature_share: 0.25
    seed: 0

evaluate:
  bootstrap_draws: 1000
