"""The built-in datasets, which scripted players record."""
