"""The baseline: how the rate follows the clock and the calendar, whatever the events before."""
