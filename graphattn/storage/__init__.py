"""How models are kept on disk. Link predictors and classifiers share one archive."""
