"""What a traveller or a company chose before: the record of it, its order, and the features made from it."""
