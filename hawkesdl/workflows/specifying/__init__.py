"""From the settings and the events to what a learner is given. What it would not read is refused."""
