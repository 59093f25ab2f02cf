"""What is estimated: quantities and their priors, linear predictors, group effects, and their set."""
