"""A config to a plan, a plan to parts, and parts to a published dataset."""
