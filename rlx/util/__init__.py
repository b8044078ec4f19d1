"""Small helpers that every layer uses. None of them imports torch."""
