"""`make bench`: Hookwell beside the fastest alternatives, in one run."""
