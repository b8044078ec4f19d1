"""Looking into an env that is not Gymnasium's own."""
