"""The benchmark that bench/run runs."""
