"""What processes hand each other: outcomes, the plan, the report and the result."""
