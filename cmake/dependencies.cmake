# The minimums here are also in docs/install.md, the spec and tests/oldest.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11.2)
  message(FATAL_ERROR "GCC 11.2 or later is needed, but ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Name a newer one in CXX, or on RHEL 8 enable a gcc-toolset, and use a new build folder.")
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(CURL 7.61 REQUIRED)
# The third number is rdma-core's release.
pkg_check_modules(verbs REQUIRED IMPORTED_TARGET libibverbs>=1.8.28)
pkg_check_modules(rdmacm REQUIRED IMPORTED_TARGET librdmacm>=1.2.28)
pkg_check_modules(netlink REQUIRED IMPORTED_TARGET libnl-3.0)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)
pkg_check_modules(numa REQUIRED IMPORTED_TARGET numa)
find_path(SLURM_INCLUDE_DIR slurm/spank.h DOC "The folder that holds slurm/spank.h of the cluster's Slurm release"
          REQUIRED)

# Each of the rest is taken from the folder that its variable names, else from its package, else as use_headers finds it.
include("${CMAKE_CURRENT_LIST_DIR}/header_libraries.cmake")
set(FMT_INCLUDE_DIR "" CACHE PATH "The folder that holds fmt/format.h, to use instead of a package")
set(RAPIDJSON_INCLUDE_DIR "" CACHE PATH "The folder that holds rapidjson/document.h, to use instead of a package")
set(CLI11_INCLUDE_DIR "" CACHE PATH "The folder that holds CLI/CLI.hpp, to use instead of a package")
set(TOML_INCLUDE_DIR "" CACHE PATH "The folder that holds toml++/toml.h, to use instead of a package")

if(NOT FMT_INCLUDE_DIR)
  find_package(fmt 8.1 QUIET)
endif()
if(NOT fmt_FOUND)
  use_headers(fmt::fmt-header-only FMT_INCLUDE_DIR NAME fmt MINIMUM 8.1 HEADER fmt/format.h
              VERSION_MACROS FMT_VERSION VERSION_FILES fmt/base.h fmt/core.h
              REPOSITORY https://github.com/fmtlib/fmt.git COMMIT 40626af88bd7df9a5fb80be7b25ac85b122d6c21)  # 11.2.0
  target_compile_definitions(fmt::fmt-header-only INTERFACE FMT_HEADER_ONLY=1)
  add_library(fmt::fmt ALIAS fmt::fmt-header-only)
endif()

# Its package files differ from one distribution to the next, so only the headers are looked for.
use_headers(rapidjson::rapidjson RAPIDJSON_INCLUDE_DIR NAME RapidJSON MINIMUM 1.1 HEADER rapidjson/document.h
            VERSION_MACROS "RAPIDJSON_(MAJOR|MINOR|PATCH)_VERSION" VERSION_FILES rapidjson/rapidjson.h
            REPOSITORY https://github.com/Tencent/rapidjson.git COMMIT 24b5e7a8b27f42fa16b96fc70aade9106cf7102f)

if(NOT CLI11_INCLUDE_DIR)
  find_package(CLI11 2.1 QUIET)
endif()
if(NOT CLI11_FOUND)
  use_headers(CLI11::CLI11 CLI11_INCLUDE_DIR NAME CLI11 MINIMUM 2.1 HEADER CLI/CLI.hpp
              VERSION_MACROS "CLI11_VERSION_(MAJOR|MINOR|PATCH)" VERSION_FILES CLI/Version.hpp CLI/CLI.hpp
              REPOSITORY https://github.com/CLIUtils/CLI11.git COMMIT 4160d259d961cd393fd8d67590a8c7d210207348)  # 2.5.0
endif()

if(NOT TOML_INCLUDE_DIR)
  pkg_check_modules(toml QUIET IMPORTED_TARGET tomlplusplus>=3.3)
endif()
if(TARGET PkgConfig::toml)
  add_library(toml::toml ALIAS PkgConfig::toml)
else()
  use_headers(toml::toml TOML_INCLUDE_DIR NAME tomlplusplus MINIMUM 3.3 HEADER toml++/toml.h
              VERSION_MACROS "TOML_LIB_(MAJOR|MINOR|PATCH)"
              VERSION_FILES toml++/impl/version.hpp toml++/impl/version.h toml++/toml.h
              REPOSITORY https://github.com/marzer/tomlplusplus.git
              COMMIT 30172438cee64926dc41fdd9c11fb3ba5b2ba9de)  # 3.4.0
  get_target_property(toml_INCLUDE_DIRS toml::toml INTERFACE_INCLUDE_DIRECTORIES)
endif()
