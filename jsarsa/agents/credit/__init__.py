"""Credit rules: which earlier pairs learn from a transition, and when."""
