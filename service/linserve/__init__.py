"""Train, store and serve linear classifiers over HTTP."""
