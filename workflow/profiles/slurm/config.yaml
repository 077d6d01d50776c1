# snakemake --profile workflow/profiles/slurm, or terrain run --slurm
executor: slurm
jobs: 100
retries: 2 # each attempt asks for more time, and keeps the parts that are finished
latency-wait: 60
set-threads:
  build: 8
