"""Systems whose state is hidden: models, predictive representations, planning and learning."""
