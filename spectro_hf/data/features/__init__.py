"""Computing, caching and fitting a dataset's features."""
