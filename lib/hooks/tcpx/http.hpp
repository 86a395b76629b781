#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/deadline.hpp"
#include "base/error.hpp"
#include "base/files.hpp"

namespace rdma_probe::tcpx {

struct HttpRequest {
  std::string method = "GET";
  std::string url;
  Path unix_socket;  // when set, the URL's host is only a name
  std::vector<std::string> headers;
  std::string body;
  // Takes the body of a successful response as it arrives, and returns false once it has seen enough.
  std::function<bool(std::string_view)> stream;
};

struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string> headers;  // names in lower case
  std::string body;

  bool ok() const { return status >= 200 && status < 300; }
};

// No complete response came.
class HttpFailure : public Error {
 public:
  using Error::Error;
};

// Plain HTTP, with no proxy and no redirects. libcurl is loaded on the first call: its thirty libraries take longer to
// load than all else that the prolog does on a node without TCPX.
// A request is tried up to `attempts` times, each for at most `attempt_limit`, while there is no response or one that
// says "later". Gives the last response, or throws the last failure.
HttpResponse http_request_with_retries(const HttpRequest& request, int attempts, Duration attempt_limit,
                                       Deadline deadline);

std::string url_encode(std::string_view text);

}  // namespace rdma_probe::tcpx
