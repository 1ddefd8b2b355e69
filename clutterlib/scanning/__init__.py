"""The stages of a scan: plan, survey, score, decide and describe."""
