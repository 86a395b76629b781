add_part(fabric
  SOURCES fabric.cpp job_ports.cpp matching.cpp peer_groups.cpp rails.cpp selection.cpp switch_tree.cpp
  USES model node)
