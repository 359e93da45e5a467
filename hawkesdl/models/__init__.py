"""What every model answers, and the parts that learners share: heads, the contrast and the baseline."""
