# The hotel pipeline: dvc repro hotels/dvc.yaml. The Airflow DAG hotels_train is derived from this file.
stages:
  source:
    cmd: python -m tripchoice.stages.hotels.source
    deps:
      - ../src/tripchoice/stages/hotels/source.py
      - ../src/tripchoice/hotels
      - ../src/tripchoice/models/settings.py
      - ../src/tripchoice/tables
    params: [source.kind, simulator]
    outs: [work/source]

  prepare:
    cmd: python -m tripchoice.stages.hotels.prepare
    deps:
      - work/source
      - ${source.events}
      - ${source.destinations}
      - ../src/tripchoice/stages/hotels/prepare.py
      - ../src/tripchoice/hotels
      - ../src/tripchoice/choice
      - ../src/tripchoice/models
      - ../src/tripchoice/tables
    params: [source, split]
    outs: [work/features]

  study:
    cmd: python -m tripchoice.stages.hotels.study
    deps:
      - work/features
      - ../src/tripchoice/stages/hotels/study.py
      - ../src/tripchoice/hotels
      - ../src/tripchoice/choice
      - ../src/tripchoice/models
      - ../src/tripchoice/tables
    params: [study]
    outs: [work/study]

  train:
    foreach: ${models}
    do:
      cmd: python -m tripchoice.stages.hotels.train ${key}
      deps:
        - work/features
        - ../src/tripchoice/stages/hotels/train.py
        - ../src/tripchoice/hotels
        - ../src/tripchoice/choice
        - ../src/tripchoice/models
        - ../src/tripchoice/tables
      params:
        - models.${key}
      outs:
        - work/models/${key}.model
      metrics:
        - work/training/${key}.json

  evaluate:
    cmd: python -m tripchoice.stages.hotels.evaluate
    deps:
      - work/features
      - work/study
      - work/models
      - ../src/tripchoice/stages/hotels
      - ../src/tripchoice/analysis
      - ../src/tripchoice/hotels
      - ../src/tripchoice/choice
      - ../src/tripchoice/models
      - ../src/tripchoice/tables
    params: [models, evaluate]
    outs:
      - work/evaluation/comparison.txt
      - work/evaluation/report.html
      - work/evaluation/figures
    metrics:
      - work/evaluation/metrics.json

plots:
  - work/evaluation/figures
