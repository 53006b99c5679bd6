"""Images in, episodes out: splits, benchmarks, features and sampling."""
