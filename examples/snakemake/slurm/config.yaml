# Needs snakemake-executor-plugin-slurm. Name your account and partition if Slurm has no default.
executor: slurm
jobs: 100
keep-going: true
latency-wait: 60
# Without accounting (sacct), Snakemake must ask the queue whether a job is done:
# slurm-status-command: squeue
# default-resources:
#   slurm_account: my-account
#   slurm_partition: my-partition
