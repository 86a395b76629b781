add_part(transport
  SOURCES cm_connect.cpp completion_error.cpp connection.cpp cuda.cpp device.cpp efa_library.cpp gpu_memory.cpp
          host_memory.cpp job_path.cpp queues.cpp rc_connect.cpp region.cpp rendezvous.cpp rocm.cpp srd_connect.cpp
          mlx5_library.cpp tcp_connect.cpp tcp_link.cpp trace.cpp verbs_link.cpp
  USES model node PkgConfig::verbs
  LINKS PkgConfig::rdmacm PkgConfig::numa ${CMAKE_DL_LIBS})
