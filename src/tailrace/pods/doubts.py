"""The kinds of doubt that the pods pipeline raises."""

#: A few odd jobs are usual in any cluster's history, and change no conclusion.
TOLERATED_SHARE = 0.05

UNFIT_PODS = "unfit-pods"
UNTRACKED_GPUS = "untracked-gpus"
SHARED_GPUS = "shared-gpus"
MIXED_CLUSTERS = "mixed-clusters"
MISSPELT_COLUMNS = "misspelt-columns"
NO_PODS = "no-pods"
LEFTOVER_MANIFESTS = "leftover-manifests"

KINDS = {
    UNFIT_PODS: "Over 5 % of the pods, or of their GPUs, do not fit, or never start in a simulation.",
    UNTRACKED_GPUS: "The nodes have GPUs, but Slurm has recorded none for any job.",
    SHARED_GPUS: "Over 5 % of the jobs share GPUs through Slurm's gres/shard or gres/mps, and get none.",
    MIXED_CLUSTERS: "The jobs or the nodes are of several Slurm clusters, and the other list names none.",
    MISSPELT_COLUMNS: "A column is not read, and its name is close to that of a missing one.",
    NO_PODS: "The window and the filters leave none of a list's pods.",
    LEFTOVER_MANIFESTS: "An output folder holds YAML files of an earlier run, which would be loaded with it.",
}
