"""The same run on other machines, over SSH or Slurm."""
