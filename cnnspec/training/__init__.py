"""A training run from plan to run folder. Loads the framework only once the plan is sound."""
