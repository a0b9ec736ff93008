# The itinerary pipeline. The Airflow DAG flights_train is derived from this file.
stages:
  link:
    desc: Gives an experiment's own checkout the library and the data that Git does not carry.
    meta: {local_only: true}
    cmd: python -m tripchoice.stages.link
    outs:
      - work/linked.txt: {cache: false}

  plugins:
    desc: Checks the models, and links in the code of your own families so that an edit trains them again.
    cmd: python -m tripchoice.stages.plugins tripchoice.params:Params
    deps:
      - work/linked.txt
    params:
      - params.yaml:
    outs:
      - work/checked.txt: {cache: false}
      - work/plugins: {cache: false}

  source:
    cmd: python -m tripchoice.stages.source
    deps:
      - work/checked.txt
      - src/tripchoice/stages/source.py
      - src/tripchoice/flights/simulator
      - src/tripchoice/flights/airports.py
      - src/tripchoice/flights/zones.py
      - src/tripchoice/tables
    params: [source.kind, simulator]
    outs: [work/source]

  extract:
    cmd: python -m tripchoice.stages.extract
    deps:
      - work/source
      - ${source.searches}
      - ${source.bookings}
      - inputs/layouts
      - src/tripchoice/stages/extract.py
      - src/tripchoice/flights/logs
      - src/tripchoice/flights/airports.py
      - src/tripchoice/flights/airlines.py
      - src/tripchoice/flights/layouts.py
      - src/tripchoice/flights/zones.py
      - src/tripchoice/choice
      - src/tripchoice/tables
    params: [source.kind, extract]
    outs: [work/extracted]

  match:
    cmd: python -m tripchoice.stages.match
    deps:
      - work/extracted
      - src/tripchoice/stages/match.py
      - src/tripchoice/flights/logs
      - src/tripchoice/flights/airports.py
      - src/tripchoice/flights/airlines.py
      - src/tripchoice/flights/layouts.py
      - src/tripchoice/flights/zones.py
      - src/tripchoice/choice
      - src/tripchoice/tables
    params: [source.kind, match]
    outs: [work/matched]

  features:
    cmd: python -m tripchoice.stages.features
    deps:
      - work/matched
      - ${source.sessions}
      - inputs/layouts
      - src/tripchoice/stages/features.py
      - src/tripchoice/flights/layouts.py
      - src/tripchoice/choice
      - src/tripchoice/flights/recipe.py
      - src/tripchoice/models/planning.py
      - src/tripchoice/models/settings.py
      - src/tripchoice/tables
    params: [source, split]
    outs: [work/features]

  segment:
    cmd: python -m tripchoice.stages.segment
    deps:
      - work/features
      - src/tripchoice/stages/segment.py
      - src/tripchoice/choice
      - src/tripchoice/tables
    params: [segment]
    outs: [work/markets.parquet]

  train:
    foreach: ${models}
    do:
      cmd: python -m tripchoice.stages.train ${key}
      deps:
        - work/features
        - work/plugins/${key}
        - work/markets.parquet
        - src/tripchoice/stages/train.py
        - src/tripchoice/stages/training.py
        - src/tripchoice/choice
        - src/tripchoice/models
        - src/tripchoice/flights/airports.py
        - src/tripchoice/flights/markets.py
        - src/tripchoice/flights/recipe.py
        - src/tripchoice/tables
      params:
        - segment
        - models.${key}
      outs:
        - work/models/${key}.model
        - work/training/${key}.json

  evaluate:
    cmd: python -m tripchoice.stages.evaluate
    deps:
      - work/source
      - work/matched
      - work/features
      - work/markets.parquet
      - work/models
      - work/training
      - src/tripchoice/stages/evaluate.py
      - src/tripchoice/analysis
      - src/tripchoice/decisions
      - src/tripchoice/flights/simulator
      - src/tripchoice/flights/airports.py
      - src/tripchoice/choice
      - src/tripchoice/models
      - src/tripchoice/flights/markets.py
      - src/tripchoice/flights/recipe.py
      - src/tripchoice/flights/zones.py
      - src/tripchoice/stages/evaluation.py
      - src/tripchoice/tables
    params: [models, evaluate]
    outs:
      - work/evaluation/comparison.txt
      - work/evaluation/report.html
      - work/evaluation/figures
      - work/evaluation/tables
    metrics:
      - work/evaluation/metrics.json

  plots:
    desc: Copies what `dvc plots` draws to where Git carries it.
    meta: {local_only: true}
    cmd: python -m tripchoice.stages.plots top_n calibration
    deps:
      - work/evaluation/figures
      - work/evaluation/tables
      - src/tripchoice/stages/plots.py
    outs:
      - plots/top_n/models.csv: {cache: false}
      - plots/calibration/models.csv: {cache: false}
      - plots/figures/report: {cache: false}

# Each is a folder that exists before the first run, or DVC would fail to load the plots of a pipeline that has not run.
plots:
  - plots/top_n:
      template: lines_by_model
      title: Top-N accuracy
      x: "n"
      y: accuracy
  - plots/calibration:
      template: lines_by_model
      title: Calibration
      x: predicted
      y: observed
  - plots/figures
