add_part(collective SOURCES bootstrap.cpp local_nccl.cpp log.cpp rank_process.cpp USES node protocol rank)
