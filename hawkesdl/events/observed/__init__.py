"""What was observed of a table: its clock, its windows' bounds, and its repeated rows."""
