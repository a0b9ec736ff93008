"""The tripchoice page. It reads the workspace's records and Airflow's database, and imports no tripchoice."""
