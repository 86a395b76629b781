add_part(node
  SOURCES addresses.cpp affinity.cpp amd_gpus.cpp counter_meanings.cpp counters.cpp cpu_model.cpp discovery.cpp
          fabric.cpp gid_table.cpp gpus.cpp health.cpp host_support.cpp interfaces.cpp pci.cpp ports.cpp rates.cpp
          selection.cpp sysfs.cpp topology.cpp topology_cpus.cpp topology_devices.cpp
  USES base model
  LINKS PkgConfig::hwloc)
