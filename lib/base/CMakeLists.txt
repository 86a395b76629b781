add_part(base
  SOURCES config_file.cpp descriptor.cpp error.cpp files.cpp hostlist.cpp json.cpp json_writer.cpp
          process.cpp socket.cpp table.cpp text.cpp units.cpp
  USES fmt::fmt rapidjson::rapidjson Threads::Threads
  LINKS toml::toml)
target_compile_definitions(base PUBLIC RDMA_PROBE_VERSION="${PROJECT_VERSION}")

add_subdirectory(command_line)
