add_part(cabling
  SOURCES csv_map.cpp descriptions.cpp fabric_map.cpp ibnetdiscover.cpp link_rate.cpp tiers.cpp wiring.cpp
  USES base)
