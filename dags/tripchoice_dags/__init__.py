"""What the DAGs share. It needs Airflow alone: tripchoice is called as a command, in any environment."""
