"""Choice sets as flat arrays, operations within a session, features and metrics."""
