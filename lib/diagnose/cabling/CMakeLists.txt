add_part(cabling
  SOURCES audit.cpp csv_map.cpp degraded_host_links.cpp degraded_switch_links.cpp descriptions.cpp discovery.cpp
          fabric_map.cpp hosts.cpp ibnetdiscover.cpp ibnetdiscover_ports.cpp layouts.cpp link_rate.cpp map_lines.cpp
          missing_nics.cpp missing_uplinks.cpp side_switches.cpp slurm_tree.cpp swapped_cables.cpp tiers.cpp
          topology_files.cpp wiring.cpp
  USES base)
