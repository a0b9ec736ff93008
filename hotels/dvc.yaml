# The hotel pipeline: dvc repro hotels/dvc.yaml. The Airflow DAG hotels_train is derived from this file.
stages:
  link:
    desc: Gives an experiment's own checkout the library and the data that Git does not carry.
    meta: {local_only: true}
    cmd: python -m tripchoice.stages.link
    outs:
      - work/linked.txt: {cache: false}

  plugins:
    desc: Checks the models, and links in the code of your own families so that an edit trains them again.
    cmd: python -m tripchoice.stages.plugins tripchoice.hotels.params:HotelParams
    deps:
      - work/linked.txt
    params:
      - params.yaml:
    outs:
      - work/checked.txt: {cache: false}
      - work/plugins: {cache: false}

  source:
    cmd: python -m tripchoice.stages.hotels.source
    deps:
      - work/checked.txt
      - ../src/tripchoice/stages/hotels/source.py
      - ../src/tripchoice/hotels
      - ../src/tripchoice/choice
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
        - work/plugins/${key}
        - ../src/tripchoice/stages/hotels/train.py
        - ../src/tripchoice/stages/training.py
        - ../src/tripchoice/hotels
        - ../src/tripchoice/choice
        - ../src/tripchoice/models
        - ../src/tripchoice/tables
      params:
        - models.${key}
      outs:
        - work/models/${key}.model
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
      - ../src/tripchoice/stages/evaluation.py
      - ../src/tripchoice/tables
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
    cmd: python -m tripchoice.stages.plots map_5
    deps:
      - work/evaluation/figures
      - work/evaluation/tables
      - ../src/tripchoice/stages/plots.py
    outs:
      - plots/map_5/models.csv: {cache: false}
      - plots/figures/report: {cache: false}

# Each is a folder that exists before the first run, or DVC would fail to load the plots of a pipeline that has not run.
plots:
  - plots/map_5:
      template: bar_horizontal_sorted
      title: MAP@5
      x: map_5
      y: model
  - plots/figures
