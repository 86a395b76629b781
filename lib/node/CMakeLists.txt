add_part(node
  SOURCES addresses.cpp affinity.cpp host_support.cpp rates.cpp
  USES base
  LINKS PkgConfig::hwloc)
