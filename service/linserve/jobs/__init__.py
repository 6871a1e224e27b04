"""Training in processes of their own, where it can hold up and harm nothing else."""
