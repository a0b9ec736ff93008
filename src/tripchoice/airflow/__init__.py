"""Starting Airflow, and the work behind each task of the DAGs. That work runs without Airflow installed."""
