"""What runs in the workers: a flux topology, with most components made once for each job."""
