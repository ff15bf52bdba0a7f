"""The user's own estimator as a model to audit: as it was fitted, on the rows as the user holds them."""
