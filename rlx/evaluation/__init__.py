"""Playing episodes with a frozen policy, to score or film it."""
