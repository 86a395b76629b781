#pragma once

#include <string>

#include "tcpx/docker.hpp"
#include "tcpx/settings.hpp"

namespace rdma_probe::tcpx {

// Pulls the image if the policy asks for it, and gives its id. Throws Error if it is not there afterwards.
std::string provide_image(const Docker& docker, const TcpxSettings& settings, const std::string& image);

// The encoding of X-Registry-Auth.
std::string base64_url(std::string_view bytes);

}  // namespace rdma_probe::tcpx
