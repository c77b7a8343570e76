import re
import shlex
import sys

from snakemake.settings.types import DeploymentMethod

# The package is used from this checkout, so a rule's conda environment needs only its libraries.
sys.path.insert(0, str(ROOT / "src"))

from charf import CharfError
from charf.config import DEMO, key_lines, read_config
from charf.engine import costs
from charf.files import input_files
from charf.provenance import CODE, stamp
from charf.settings.stages import Cluster, Conversion, Imputation, Output, Phasing, Reading, SiteFilter

try:
    key_lines(CONFIG)  # Snakemake's own reader would not say where a fault is

    configfile: CONFIG

    SETTINGS = read_config(config, workflow.config_settings.overwrite_config, workflow.configfiles[::-1])
except CharfError as error:
    sys.exit(f"charf: error: {error}")

ENVIRONMENT = str(ROOT / "envs" / "charf.yaml")
CLUSTER = Cluster.flags(SETTINGS) if SETTINGS.scheduler else []
RESULTS = str(SETTINGS.outdir / "{cohort}")
LOGS = f"{RESULTS}/logs"
IMPUTED = f"{RESULTS}/imputed.vcf.gz"
FILTERED = f"{RESULTS}/imputed.filtered.vcf.gz"
TUNED = f"{RESULTS}/tuned.json"
CORRECTIONS = f"{RESULTS}/corrections.zarr"
STORE = f"{RESULTS}/work/store.zarr"
SIZE = f"{RESULTS}/work/size.json"
# A run's blocks are no rule's output, or Snakemake would delete them with an interrupted job.
RUN = f"{RESULTS}/work/run"
MODEL = f"{RUN}/model.npz"
PART = f"{RUN}/part-{{part}}-of-{{parts}}.done"
# Snakemake passes over a small input whose content is the same, so rules that take this empty one take MODEL too.
FINISHED = f"{RUN}/all.done"
# Genotype files are prepared once, for all cohorts.
PREPARES_PANEL = bool(SETTINGS.panel) and not (len(SETTINGS.panel) == 1 and SETTINGS.panel[0].is_dir())
PANEL = [SETTINGS.outdir / "reference-panel"] if PREPARES_PANEL else SETTINGS.panel
PANEL_FILES = [file for source in SETTINGS.panel for file in input_files(source)]
MAP = [SETTINGS.map] if SETTINGS.map else []
PEDIGREE = [SETTINGS.pedigree] if SETTINGS.pedigree else []
if PREPARES_PANEL and PANEL[0].name in SETTINGS.cohorts:
    sys.exit(f"charf: error: a cohort cannot be named {PANEL[0].name}, which is the folder of the panel")

# Without its records Snakemake sees no change of settings, code or stamps. This file is then newer than any store.
RECORDS_BEGUN = Path(".snakemake/charf")
if not RECORDS_BEGUN.exists():
    RECORDS_BEGUN.parent.mkdir(exist_ok=True)
    RECORDS_BEGUN.touch()


wildcard_constraints:
    cohort="|".join(map(re.escape, SETTINGS.cohorts)),
    part=r"\d+",
    parts=r"\d+",


def define_charf_command():
    in_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
    python = "python" if in_conda else shlex.quote(sys.executable)
    command = f"PYTHONPATH={shlex.quote(str(ROOT / 'src'))} {python} -P -m charf"
    prefix = f'set -euo pipefail; charf() {{ {command} "$@"; }}; '
    shell.prefix(prefix.replace("{", "{{").replace("}", "}}"))


define_charf_command()


def cohort_files(cohort):
    return [file for source in SETTINGS.cohorts[cohort] for file in input_files(source)] + MAP + PEDIGREE


def cohort_stamps(wildcards):
    """Snakemake itself notices only an input that is newer than the output."""
    records = [] if PREPARES_PANEL else [folder / "panel.json" for folder in PANEL]
    return " ".join(map(stamp, cohort_files(wildcards.cohort) + records))


def size_of(wildcards):
    """A stand-in until the cohort is converted. Snakemake asks again for a job's resources as it starts it."""
    path = Path(SIZE.format(cohort=wildcards.cohort))
    try:
        return costs.Size.read(path) if path.exists() else costs.Size(1, 1, 1, 1)
    except (ValueError, TypeError):
        sys.exit(f"charf: error: {path} is damaged; delete it and run again")


def threads_for(job):
    """`job` makes a `costs.Job` from the cohort's `costs.Size`."""
    return lambda wildcards: job(size_of(wildcards)).threads


def memory_for(job):
    return lambda wildcards, threads, attempt: job(size_of(wildcards)).memory_mb(threads, attempt)


def runtime_for(job):
    return lambda wildcards, threads, attempt: job(size_of(wildcards)).minutes(threads, attempt)


def converting(sources):
    return costs.converting(sum(path.stat().st_size for path in map(Path, sources) if path.exists()))


def fitting(size):
    return size.fitting(SETTINGS.method)


def on_workers(job, own):
    """With a scheduler, a job does only its `own` work, and waits for dask's workers to do the rest."""
    return costs.waiting_for(job, own) if SETTINGS.scheduler else job


def predicting(size):
    return on_workers(size.predicting(SETTINGS.method, part_count(size), SETTINGS.phase), costs.Job(0, 0))


def streaming(size):
    return size.streaming()


def part_count(size):
    return 1 if SETTINGS.scheduler else size.parts(SETTINGS.method, SETTINGS.job_cpu_minutes, SETTINGS.phase)


def all_parts(wildcards):
    checkpoints.convert.get(cohort=wildcards.cohort)
    parts = part_count(size_of(wildcards))
    return expand(PART, cohort=wildcards.cohort, part=range(1, parts + 1), parts=parts)


def option(flag, name):
    """A flag that names one of the rule's inputs, if the rule has it."""
    return lambda wildcards, input: [f"{flag}={input[name]}"] if input[name] else []
