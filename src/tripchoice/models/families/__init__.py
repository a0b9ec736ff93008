"""The families that come with tripchoice. Each file here registers itself, and is light to import."""
