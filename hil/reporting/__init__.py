"""Reports on runs and trainings: metrics tables, figures and an HTML page. `report` is the entry point."""
