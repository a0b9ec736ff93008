"""What is particular to flights: layouts, airports, logs and the simulator."""
