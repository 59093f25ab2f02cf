"""The model classes, with their priors and pooling."""
