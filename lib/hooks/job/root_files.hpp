#pragma once

#include <optional>
#include <string_view>

#include "base/descriptor.hpp"
#include "base/files.hpp"

// File handling for a program that runs as root. Everything here throws Error with the path.

namespace rdma_probe::job {

// Creates the folder if need be. Refuses one in which another user could plant a file, or that they could replace.
void make_trusted_folder(const Path& folder);
// Atomically, for everyone to read. Not flushed: the state of running jobs need not outlive a crash of the node.
void publish_file(const Path& path, std::string_view content);
// Removes a file, link or folder, if it is there. Follows no symbolic link and enters no other file system.
void remove_tree(const Path& path);
// Whether anything has that name, be it a dangling link.
bool path_present(const Path& path);
// Held until the descriptor closes, which `kill -9` does too. Absent if another process has it at the deadline.
std::optional<Descriptor> lock_file(const Path& path, Deadline deadline);

}  // namespace rdma_probe::job
