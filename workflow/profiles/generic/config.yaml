# CHARF_QUEUE=pbs snakemake --profile workflow/profiles/generic
# CHARF_QUEUE is pbs, torque, sge, lsf or slurm. CHARF_SUBMIT_ARGS adds to each submission, as in "-q long".
executor: cluster-generic
cluster-generic-submit-cmd: submit
cluster-generic-status-cmd: status
cluster-generic-cancel-cmd: cancel
max-status-checks-per-second: 1
jobs: 200
cores: 16 # of one job, at most
local-cores: 1
retries: 2 # each with twice the memory and time
latency-wait: 60
rerun-incomplete: true
keep-going: true
