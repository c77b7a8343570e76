# snakemake --profile workflow/profiles/slurm
# Each job's threads, memory and run time follow from its cohort's size.
executor: slurm
jobs: 200
cores: 16 # of one job, at most
local-cores: 1
retries: 2 # each with twice the memory and time
latency-wait: 60
rerun-incomplete: true
keep-going: true

# Where your cluster has no default partition or account:
# default-resources:
#   slurm_partition: compute
#   slurm_account: my-project
