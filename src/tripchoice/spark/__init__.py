"""Sessions of Apache Spark, and work on its executors. Nothing here needs a `sparkContext`, which Connect lacks."""
