# Edit config/config.yaml, then run `snakemake --cores N` in this folder.


include: "workflow/Snakefile"


rule default:
    input:
        rules.all.input,
    default_target: True
