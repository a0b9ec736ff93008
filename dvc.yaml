# The itinerary pipeline. The Airflow DAG flights_train is derived from this file.
stages:
  source:
    cmd: python -m tripchoice.stages.source
    deps:
      - src/tripchoice/stages/source.py
      - src/tripchoice/flights/simulator
      - src/tripchoice/flights/airports.py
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
        - work/markets.parquet
        - src/tripchoice/stages/train.py
        - src/tripchoice/choice
        - src/tripchoice/models
        - src/tripchoice/tables
      params:
        - segment
        - models.${key}
      outs:
        - work/models/${key}.model
      metrics:
        - work/training/${key}.json

  evaluate:
    cmd: python -m tripchoice.stages.evaluate
    deps:
      - work/source
      - work/matched
      - work/features
      - work/markets.parquet
      - work/models
      - src/tripchoice/stages/evaluate.py
      - src/tripchoice/analysis
      - src/tripchoice/flights/simulator
      - src/tripchoice/flights/airports.py
      - src/tripchoice/choice
      - src/tripchoice/models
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
  - work/evaluation/figures
  - work/evaluation/tables/top_n.csv:
      template: src/tripchoice/analysis/lines_by_model.json
      title: Top-N accuracy
      x: "n"
      y: accuracy
  - work/evaluation/tables/calibration.csv:
      template: src/tripchoice/analysis/lines_by_model.json
      title: Calibration
      x: predicted
      y: observed
