"""The recurrent learner: a linear model of the past, corrected by networks that carry a state from event to event."""
