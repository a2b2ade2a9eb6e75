"""One file for each workload. Its function `workload` takes the run's `--set` options and returns a `Workload`."""
