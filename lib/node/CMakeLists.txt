add_part(node
  SOURCES addresses.cpp affinity.cpp amd_gpus.cpp cards.cpp counter_meanings.cpp counters.cpp cpu_model.cpp
          discovery.cpp ethtool.cpp fabric.cpp gid_table.cpp gpus.cpp health.cpp host_support.cpp interfaces.cpp
          link_state.cpp nccl_network.cpp nccl_settings.cpp netdevs.cpp partitions.cpp pci.cpp pcie_path.cpp ports.cpp
          rates.cpp nccl_topology.cpp planes.cpp selection.cpp sysfs.cpp topology.cpp topology_cpus.cpp topology_devices.cpp
  USES base model
  LINKS PkgConfig::hwloc)
