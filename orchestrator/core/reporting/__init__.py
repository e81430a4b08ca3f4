"""What people and scripts are told: explanations, summaries, timelines and the JSON of a run."""
