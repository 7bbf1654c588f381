"""The vocabulary shared by every stage: records, observations, diagnoses and thresholds."""
