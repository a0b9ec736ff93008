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

# A train stage for each. Where an SVM's setting is a list, a k-fold sweep picks from it.
models:
  popularity:
    smoothing: 8
  naive-bayes:
    components: 12
  softmax:
    components: 12
  svm-linear:
    C: [0.01, 1]
  svm-poly:
    degree: [2, 3, 4]
    gamma: [0.02, 0.08]
    C: [0.01, 0.1]
  svm-rbf:
    gamma: [0.01, 0.05, 0.25]
    C: [0.1, 1]
  cosine:
    neighbours: 50
    tau: 50
  jaccard:
    neighbours: 50
    tau: 50
  boosted:
    candidates: 25

evaluate:
  bootstrap_draws: 1000
