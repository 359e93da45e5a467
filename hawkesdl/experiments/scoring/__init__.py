"""The pipelines that score and compare models on events they have not seen."""
