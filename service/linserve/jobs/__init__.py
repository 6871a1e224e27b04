"""Heavy work, kept from harming the rest: pools of processes, jobs, and the budget of memory."""
