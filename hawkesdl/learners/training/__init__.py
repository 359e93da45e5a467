"""What the learners share in training: scalings, rows, threads, descent and the baseline. It imports none of them."""
