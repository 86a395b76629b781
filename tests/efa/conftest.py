from standins.efa.cluster import cluster  # noqa: F401
