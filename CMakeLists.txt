cmake_minimum_required(VERSION 3.21)
project(slurm-rdma-probe VERSION 1.2.0 DESCRIPTION "RDMA fabric checks for Slurm clusters" LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

option(RDMA_PROBE_WERROR "Treat compiler warnings as errors" OFF)
option(RDMA_PROBE_FETCH "Download fmt, RapidJSON, CLI11 and toml++ where they are missing or too old" OFF)
option(BUILD_TESTING "Build the tests" ON)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/parts.cmake)

# The build tree's lib/ holds the plugin, as an installation's does.
add_subdirectory(lib parts)
add_subdirectory(cli)
add_subdirectory(spank)
add_subdirectory(prolog)
add_subdirectory(packaging)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
