#!/usr/bin/env python3
"""Submit, watch and cancel Snakemake's jobs on PBS, Torque, SGE, LSF or Slurm. The name it is called by says which.

Schedulers differ most in how they report a finished job, so each job writes its own exit status to a file. One that
leaves the queue without doing so was killed, and has failed.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
import uuid
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(".snakemake/batch").resolve()
GRACE_SECONDS = 60  # for a status file to show on a network file system, or a scheduler to answer again


class Queue(NamedTuple):
    submit: str
    job_id: str  # a pattern that finds it in the answer to `submit`
    show: str
    active: str  # a pattern that the answer to `show` matches while the job waits or runs
    cancel: str


_QSUB = "qsub -V -N {name} -j oe -o {log} -l walltime={clock} "
QUEUES = {
    "pbs": Queue(
        _QSUB + "-l select=1:ncpus={threads}:mem={mb}mb", r"^(\d\S*)", "qstat -f", "job_state = [^CF]", "qdel"
    ),
    "torque": Queue(
        _QSUB + "-l nodes=1:ppn={threads},mem={mb}mb", r"^(\d\S*)", "qstat -f", "job_state = [^CF]", "qdel"
    ),
    "sge": Queue(
        "qsub -terse -V -S /bin/sh -N {name} -j y -o {log} -pe {pe} {threads} -l h_rt={clock},mem_free={slot_mb}M",
        r"^(\d+)",
        "qstat -j",
        r"(?s)\A(?!.*error reason).*job_number",
        "qdel",
    ),
    "lsf": Queue(
        "bsub -J {name} -o {log} -n {threads} -W {minutes} -M {mb}MB -R 'span[hosts=1] rusage[mem={mb}MB]'",
        r"Job <(\d+)>",
        "bjobs -noheader -o stat",
        "PEND|PROV|RUN|SUSP|WAIT|UNKWN",
        "bkill",
    ),
    "slurm": Queue(
        "sbatch --parsable -J {name} -o {log} -c {threads} --mem {mb}M -t {minutes}",
        r"^(\d+)",
        "squeue -h -o %T -j",
        "PENDING|CONFIGURING|RUNNING|SUSPENDED|COMPLETING|REQUEUE",
        "scancel",
    ),
}


def submit(queue: Queue, job_script: str) -> str:
    job = json.loads(Path(job_script).read_text().partition("# properties = ")[2].partition("\n")[0])
    name = "charf-" + job.get("rule", "group")
    token = f"{name}-{uuid.uuid4().hex[:8]}"
    threads, mb, minutes = job["threads"], job["resources"]["mem_mb"], job["resources"]["runtime"]
    values = {
        "name": name,
        "log": FOLDER / f"{token}.log",
        "threads": threads,
        "mb": mb,
        "slot_mb": -(-mb // threads),
        "minutes": minutes,
        "clock": f"{minutes // 60:02}:{minutes % 60:02}:00",
        "pe": os.environ.get("CHARF_SGE_PE", "smp"),
    }
    FOLDER.mkdir(parents=True, exist_ok=True)
    wrapper = FOLDER / f"{token}.sh"
    status_file = shlex.quote(str(FOLDER / f"{token}.exit"))
    wrapper.write_text(f"#!/bin/sh\n(\n{Path(job_script).read_text()}\n)\necho $? > {status_file}\n")
    wrapper.chmod(0o700)
    command = [word.format(**values) for word in shlex.split(queue.submit)]
    command += [*shlex.split(os.environ.get("CHARF_SUBMIT_ARGS", "")), str(wrapper)]
    answer = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    job_id = re.search(queue.job_id, answer.stdout, re.MULTILINE)
    if answer.returncode or not job_id:
        sys.exit(f"{shlex.join(command)} failed. {answer.stdout}")
    return f"{job_id.group(1)}@{token}"


def status(queue: Queue, job: str) -> str:
    job_id, _, token = job.rpartition("@")
    status_file, gone = FOLDER / f"{token}.exit", FOLDER / f"{token}.gone"
    if status_file.exists() and (code := status_file.read_text().strip()):
        return "success" if code == "0" else "failed"
    answer = subprocess.run([*queue.show.split(), job_id], capture_output=True, text=True)
    if re.search(queue.active, answer.stdout):
        gone.unlink(missing_ok=True)
    elif not gone.exists():
        gone.write_text(str(time.time()))
    elif time.time() - float(gone.read_text()) > GRACE_SECONDS:
        return "failed"
    return "running"


def cancel(queue: Queue, *jobs: str) -> str:
    subprocess.run([queue.cancel, *(job.rpartition("@")[0] for job in jobs)], check=True)
    return "cancelled"


if __name__ == "__main__":
    if os.environ.get("CHARF_QUEUE") not in QUEUES:
        sys.exit(f"Set CHARF_QUEUE to one of {', '.join(QUEUES)}.")
    action = {"submit": submit, "status": status, "cancel": cancel}[Path(sys.argv[0]).name]
    print(action(QUEUES[os.environ["CHARF_QUEUE"]], *sys.argv[1:]))
