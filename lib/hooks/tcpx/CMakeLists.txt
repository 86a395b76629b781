add_subdirectory(gpu_nic)

# libcurl is loaded at run time, so only its headers are used here.
add_part(tcpx
  SOURCES containers.cpp daemon_record.cpp docker.cpp http.cpp images.cpp job_service.cpp life_cycle.cpp
          machine_type.cpp nccl_environment.cpp profile.cpp settings.cpp socket_dirs.cpp streams.cpp system_tools.cpp
          trusted_paths.cpp
  USES base job node gpu_nic
  LINKS ${CMAKE_DL_LIBS})
target_include_directories(tcpx PRIVATE $<TARGET_PROPERTY:CURL::libcurl,INTERFACE_INCLUDE_DIRECTORIES>)
