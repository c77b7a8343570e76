# Every key but `cohorts` may be left out; the values here are the defaults. config/README.md explains them all.

# name: a VCF, BCF, HapMap or PLINK .bed file, or a list of files that make one cohort
cohorts:
  demo: resources/demo.vcf.gz # simulated on the first run; put your own cohorts in its place

outdir: results

method: blend
compare: [charf, knn, svd, mode] # scored beside it on hidden known calls
seed: 0

# ChARF. Lists, such as [1, 3, 5, 8, 10] and [0, 1, 3, 5], are searched for the best pair.
window_size: auto # Δ
stacked_windows: 8 # ν
