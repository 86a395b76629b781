add_part(host_settings
  SOURCES dcb.cpp host_settings.cpp nvml.cpp
  USES model node
  LINKS transport PkgConfig::netlink)
