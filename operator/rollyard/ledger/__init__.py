"""Which of a Benchmark's results count, and the scores that follow from them."""
