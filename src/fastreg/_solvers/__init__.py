"""`plan` names the strategies for a problem, and `driver` runs them. A folder holds each family."""
