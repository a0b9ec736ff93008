"""Model families behind one protocol. Nothing here knows of flights or hotels."""
